"""Reads one trained model of the corpus, with its input and its reference outputs."""

import json

import numpy as np

from driver import shape_flag

LABEL, SCORE = 1, 2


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

    @property
    def flags(self):
        """Also asks for the outputs of a Caffe case, which may be inner blobs."""
        names = self.description["outputs"] if self.description["format"] == "caffe" else []
        return self.shape_flags + [word for name in names for word in ("--output", name)]

    def inputs(self):
        inputs = self.description["inputs"].items()
        return {name: self._normalised(details) for name, details in inputs}

    def outputs(self):
        outputs = self.description["outputs"].items()
        arrays = {name: np.load(self.folder / file) for name, file in outputs}
        if "DetectionOutput" in self.description["operators"]:
            # OpenCV leaves unused rows at zero. Caffe and TensorRT give them the label -1.
            rows = next(iter(arrays.values()))
            rows[rows[..., SCORE] == 0, LABEL] = -1
        return arrays

    def detections(self):
        return json.loads((self.folder / self.description["detections"]).read_text())["images"]

    def _normalised(self, details):
        along_channels = [-1 if axis == "C" else 1 for axis in details["layout"]]
        mean, scale = (np.reshape(details[key], along_channels) for key in ("mean", "scale"))
        return ((np.load(self.folder / details["file"]) - mean) * scale).astype(np.float32)
