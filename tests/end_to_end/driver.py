"""Runs the kiln command, and checks what every call has in common."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

TIMEOUT_SECONDS = 300


def saved_name(tensor):
    """The stem of the file that `kiln run --save` writes a tensor to."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", tensor)


def shape_flag(name, shape):
    return ["--shape", f"{name}={'x'.join(map(str, shape))}"]


class Kiln:
    def __init__(self, binary, cache_folder, folder):
        self.binary = binary
        self.folder = folder
        self.environment = os.environ | {"XDG_CACHE_HOME": str(cache_folder)}

    def call(self, *arguments, status=0):
        command = [str(word) for word in (self.binary, *arguments)]
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
        expected = status is None or result.returncode == status
        assert expected, f"{' '.join(command)}\nstatus {result.returncode}\n{result.stderr}"
        return result

    def json(self, *arguments):
        return json.loads(self.call(*arguments, "--json").stdout)

    def error(self, *arguments):
        """Expect bad input to be refused with one error; return it, from its first line on."""
        result = self.call(*arguments, status=1)
        assert result.stdout == ""
        lines = result.stderr.splitlines()
        starts = [index for index, line in enumerate(lines) if re.search(r"\berror\b", line)]
        assert len(starts) == 1, result.stderr
        message = "\n".join(lines[starts[0] :])
        assert "internal error" not in message
        return message

    def build(self, model_files, target, *flags):
        engine = self._new_folder("build") / "model.engine"
        self.call("build", *model_files, "-o", engine, *target.flags, *flags)
        return engine

    def run(self, engine, inputs, target):
        """Run on a dictionary of arrays, and return the outputs by their saved names."""
        folder = self._new_folder("run")
        flags = ["--device", target.device, "--save", folder / "outputs"]
        for index, (name, array) in enumerate(inputs.items()):
            file = folder / f"input{index}.npy"
            np.save(file, np.ascontiguousarray(array))
            flags += ["--input", f"{name}={file}"]
        self.call("run", engine, *flags)
        return {file.stem: np.load(file) for file in (folder / "outputs").iterdir()}

    def _new_folder(self, purpose):
        return Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=self.folder))
