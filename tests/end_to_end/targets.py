"""The devices and precisions that every accuracy test covers."""

import ctypes
from functools import cache
from typing import NamedTuple


class Target(NamedTuple):
    device: str
    precision: str

    def __str__(self):
        return f"{self.device}-{self.precision}"

    @property
    def flags(self):
        return ["--device", self.device, "--precision", self.precision]

    @property
    def tolerance(self):
        """The largest relative L2 error that an output may have."""
        return {"fp32": 2e-3, "fp16": 2e-2}[self.precision]


CPU_FP32 = Target("cpu", "fp32")
TARGETS = [CPU_FP32, Target("cpu", "fp16"), Target("cuda", "fp32"), Target("cuda", "fp16")]


@cache
def has_gpu():
    """Ask the driver and not kiln, so that a kiln that overlooks the GPU fails its tests."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    succeeded = driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0
    return succeeded and count.value > 0
