#!/usr/bin/env python3
"""Time kiln and OpenCV from a 1080p frame to a float32 NCHW input, on one core.

They take turns over several rounds, and each keeps its best median. Both see more frames than
the caches hold.
"""

import argparse
import ctypes
import itertools
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT = 1920, 1080
Pixels = NDArray[np.uint8]


def keep_freed_memory() -> None:
    """Otherwise most of OpenCV's time is page faults in the arrays that it allocates."""
    trim_threshold, mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 1 << 30)
    libc.mallopt(mmap_max, 0)


def noise_frames(pixel_format: str) -> Iterator[Pixels]:
    shape = (HEIGHT, WIDTH, 3) if pixel_format == "BGR" else (HEIGHT * 3 // 2, WIDTH)
    random = np.random.default_rng(0)
    return itertools.cycle([random.integers(0, 256, shape, np.uint8) for _ in range(32)])


def time_opencv(case: str) -> float:
    """Milliseconds for a case such as "NV12 640x640 stretched"."""
    pixel_format, size, resizing = case.split()
    width, height = map(int, size.split("x"))
    resized_height = height if resizing == "stretched" else width * HEIGHT // WIDTH
    conversion = {"NV12": cv2.COLOR_YUV2RGB_NV12, "I420": cv2.COLOR_YUV2RGB_I420}.get(pixel_format)
    converted = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    boxed = np.zeros((height, width, 3), np.uint8)
    covered = boxed[(height - resized_height) // 2 :][:resized_height]
    times = []
    for frame in itertools.islice(noise_frames(pixel_format), 101):
        start = time.perf_counter()
        picture = frame if conversion is None else cv2.cvtColor(frame, conversion, converted)
        cv2.resize(picture, (width, resized_height), covered)
        cv2.dnn.blobFromImage(boxed, 1 / 255, swapRB=conversion is None)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def time_kiln(program: Path) -> dict[str, float]:
    output = subprocess.run([program], check=True, capture_output=True, text=True).stdout
    rows = [line.rsplit(maxsplit=2) for line in output.splitlines()]
    return {case: float(ms) for case, ms, _ in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/bin/frame_times"))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    keep_freed_memory()

    best: dict[str, tuple[float, float]] = {}
    for _ in range(arguments.rounds):
        for case, ms in time_kiln(arguments.program).items():
            ours, theirs = best.get(case, (np.inf, np.inf))
            best[case] = min(ours, ms), min(theirs, time_opencv(case))
    print(f"| From 1080p | kiln, ms | OpenCV {cv2.__version__}, ms | Ratio |\n|---|---|---|---|")
    for case, (ours, theirs) in best.items():
        print(f"| {case} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    main()
