"""Reads one trained model of the corpus, with its input and its reference outputs."""

import json

import numpy as np

from driver import shape_flag


class CorpusCase:
    def __init__(self, corpus, name):
        self.folder = corpus / "models" / name
        self.description = json.loads((self.folder / "case.json").read_text())

    @property
    def model_files(self):
        files = self.description["model"], self.description["weights"]
        return [self.folder / file for file in files if file]

    @property
    def shape_flags(self):
        inputs = self.description["inputs"].items()
        return [word for name, details in inputs for word in shape_flag(name, details["shape"])]

    def inputs(self):
        inputs = self.description["inputs"].items()
        return {name: self._normalised(details) for name, details in inputs}

    def outputs(self):
        outputs = self.description["outputs"].items()
        return {name: np.load(self.folder / file) for name, file in outputs}

    def detections(self):
        return json.loads((self.folder / self.description["detections"]).read_text())["images"]

    def _normalised(self, details):
        along_channels = [-1 if axis == "C" else 1 for axis in details["layout"]]
        mean, scale = (np.reshape(details[key], along_channels) for key in ("mean", "scale"))
        return ((np.load(self.folder / details["file"]) - mean) * scale).astype(np.float32)
