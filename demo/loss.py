"""The detector's training loss."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from demo.darknet import Head

# An anchor answers for a box whose sides are both within this factor of its own.
MAX_ANCHOR_RATIO = 2.2
BOX_WEIGHT = 2.5


def detection_loss(heads: list[Head], labels: Tensor) -> Tensor:
    """Return the loss per label. A row of `labels` is image, class, cx, cy, w, h."""
    return torch.stack([_head_loss(head, labels) for head in heads]).sum() / len(labels)


def _head_loss(head: Head, labels: Tensor) -> Tensor:
    rows, columns = head.logits.shape[2:4]
    boxes = labels[:, 2:] * torch.tensor([columns, rows, columns, rows])
    label, anchor, cell = _assign(head, boxes)
    image, class_id = labels[label, :2].long().unbind(1)
    place = image, anchor, cell[:, 1], cell[:, 0]
    chosen = head.logits[place]

    centres = cell + head.scale_xy * chosen[:, :2].sigmoid() - (head.scale_xy - 1) / 2
    sizes = head.anchors[anchor] * chosen[:, 2:4].clamp(max=4).exp()
    iou, generalised_iou = _overlap(torch.cat([centres, sizes], 1), boxes[label])

    # Objectness learns the box's quality, so that NMS keeps the best-placed of its rivals.
    objectness = torch.zeros(head.logits.shape[:4])
    objectness[place] = 0.4 + 0.6 * iou.detach()
    classes = one_hot(class_id, chosen.shape[1] - 5).float()
    return (
        BOX_WEIGHT * (1 - generalised_iou).sum()
        + binary_cross_entropy_with_logits(head.logits[..., 4], objectness, reduction="sum")
        + binary_cross_entropy_with_logits(chosen[:, 5:], classes, reduction="sum")
    )


def _assign(head: Head, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the label, anchor and cell (column, row) of each prediction that must find a box.

    Beside the cell that holds a box's centre, its two nearest neighbours answer for it too.
    `scale_x_y` lets them reach it, and three times the examples train much faster.
    """
    ratios = boxes[:, None, 2:] / head.anchors
    fits = torch.maximum(ratios, 1 / ratios).amax(2) < MAX_ANCHOR_RATIO
    label, anchor = fits.nonzero().unbind(1)
    centres = boxes[label, :2]
    towards_neighbours = torch.where(centres.frac() < 0.5, -1, 1)
    steps = torch.tensor([[0, 0], [1, 0], [0, 1]])
    cell = (centres.long() + steps[:, None] * towards_neighbours).flatten(0, 1)
    rows, columns = head.logits.shape[2:4]
    inside = ((cell >= 0) & (cell < torch.tensor([columns, rows]))).all(1)
    return label.repeat(len(steps))[inside], anchor.repeat(len(steps))[inside], cell[inside]


def _overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return the IoU and the generalised IoU of pairs of cx, cy, w, h boxes."""
    pairs = torch.stack([first, second])
    lows, highs = pairs[..., :2] - pairs[..., 2:] / 2, pairs[..., :2] + pairs[..., 2:] / 2
    intersection = (highs.amin(0) - lows.amax(0)).clamp(min=0).prod(1)
    union = pairs[..., 2:].prod(2).sum(0) - intersection
    hull = (highs.amax(0) - lows.amin(0)).prod(1)
    iou = intersection / union
    return iou, iou - (hull - union) / hull
