"""Train the demo detector on generated scenes: python -m demo.train.

Reads the cfg and writes the weights and the class names beside it. Needs
requirements-torch.txt and 4 GB of memory; a CPU is enough.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from demo import scenes
from demo.darknet import Darknet
from demo.figures import FIGURES
from demo.loss import detection_loss

DEFAULT_CFG = Path(__file__).parent / "model" / "streets.cfg"
BATCH = 16
PEAK_LEARNING_RATE = 8e-3
STEPS_PER_REPORT = 100


class TrainingSet:
    def __init__(self, count: int, size: tuple[int, int]) -> None:
        width, height = size
        self.pixels = torch.empty(count, height, width, 3, dtype=torch.uint8)
        self.labels: list[Tensor] = []
        # Pictures reach a detector through resizers that smooth and through ones that alias.
        resizers = [Image.Resampling.NEAREST, Image.Resampling.BOX]
        for index, seed in enumerate(scenes.TRAINING_SEEDS[:count]):
            scene = scenes.generate(seed, (width * 3 // 2, height * 3 // 2))
            picture = scene.picture.resize(size, resizers[index % len(resizers)])
            self.pixels[index] = torch.from_numpy(np.array(picture))
            self.labels.append(torch.tensor(scene.labels))

    def random_batch(self) -> tuple[Tensor, Tensor]:
        """Return pictures in the range 0 to 1, and rows of image, class, cx, cy, w, h."""
        picks = torch.randint(len(self.labels), (BATCH,))
        pixels = self.pixels[picks]
        labels = torch.cat(
            [
                torch.nn.functional.pad(self.labels[pick], (1, 0), value=slot)
                for slot, pick in enumerate(picks.tolist())
            ]
        )
        if torch.rand(()) < 0.5:
            pixels = pixels.flip(2)
            labels[:, 2] = 1 - labels[:, 2]
        tint = torch.empty(BATCH, 3, 1, 1).uniform_(0.9, 1.1)
        return pixels.permute(0, 3, 1, 2) * (tint / 255), labels


def start_with_low_objectness(network: Darknet) -> None:
    """Nearly every cell is empty; saying so from the start spares the first steps a huge loss."""
    for index, section in enumerate(network.sections):
        if section.kind == "yolo":
            bias = network.get_parameter(f"convolutions.{index - 1}.conv.bias")
            bias.data.view(len(section.integers("mask")), -1)[:, 4] = -4.5


def train(network: Darknet, data: TrainingSet, steps: int) -> None:
    kernels = [parameter for parameter in network.parameters() if parameter.dim() > 1]
    vectors = [parameter for parameter in network.parameters() if parameter.dim() == 1]
    optimiser = torch.optim.AdamW(
        [{"params": kernels, "weight_decay": 0.05}, {"params": vectors, "weight_decay": 0.0}],
        betas=(0.9, 0.99),
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, PEAK_LEARNING_RATE, steps, pct_start=0.05, cycle_momentum=False
    )
    started, recent_loss = time.monotonic(), 0.0
    for step in range(1, steps + 1):
        pictures, labels = data.random_batch()
        loss = detection_loss(network(pictures), labels)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        schedule.step()
        recent_loss += loss.item() / STEPS_PER_REPORT
        if step % STEPS_PER_REPORT == 0:
            seconds = time.monotonic() - started
            print(f"step {step}/{steps}: loss {recent_loss:.3f}, {seconds:.0f} s", flush=True)
            recent_loss = 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cfg", type=Path, default=DEFAULT_CFG)
    parser.add_argument("--scenes", type=int, default=12_000)
    parser.add_argument("--steps", type=int, default=7_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    torch.manual_seed(arguments.seed)
    torch.set_flush_denormal(True)
    network = Darknet(arguments.cfg)
    start_with_low_objectness(network)
    print(f"generating {arguments.scenes} scenes", flush=True)
    train(network, TrainingSet(arguments.scenes, network.input_size), arguments.steps)

    network.save_weights(arguments.cfg.with_suffix(".weights"), arguments.steps * BATCH)
    names = "".join(f"{figure.label}\n" for figure in FIGURES)
    arguments.cfg.with_suffix(".names").write_text(names)


if __name__ == "__main__":
    main()
