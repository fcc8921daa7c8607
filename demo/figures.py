"""The things to be detected. Each stands at its pen's origin and is about one unit tall."""

import math
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from demo.pen import Colour, Pen, Point, darker, lighter, mix

PAINTS = [
    (226, 68, 58), (244, 140, 48), (250, 200, 56), (72, 176, 108), (38, 166, 176), (56, 122, 218),
    (136, 92, 200), (236, 118, 160), (238, 238, 232), (170, 180, 192), (40, 62, 118),
]  # fmt: skip
SKINS = [(255, 219, 180), (236, 184, 140), (198, 136, 92), (140, 90, 58), (98, 64, 44)]
HAIRS = [(38, 30, 30), (104, 62, 34), (226, 184, 92), (176, 76, 38), (206, 206, 210)]
FURS = [(206, 150, 82), (128, 82, 48), (242, 234, 218), (52, 46, 46), (168, 168, 174)]
GLASS = (188, 224, 240)
RUBBER = (26, 26, 32)
STEEL = (196, 202, 210)
WHITE = (250, 250, 246)


def _paint(rng: Random) -> Colour:
    return mix(rng.choice(PAINTS), rng.choice(PAINTS), rng.uniform(0, 0.22))


def _wheels(pen: Pen, positions: list[float], radius: float) -> None:
    for x in positions:
        pen.disc((x, radius), radius, RUBBER)
        pen.disc((x, radius), radius * 0.55, STEEL)
        pen.disc((x, radius), radius * 0.2, darker(STEEL, 0.5))


def _lamps(pen: Pen, half_length: float, y: float, size: float) -> None:
    pen.rectangle((half_length - size * 1.5, y, half_length, y + size), (255, 240, 170), 0.03)
    pen.rectangle((-half_length, y, -half_length + size, y + size), (214, 40, 40), 0.03)


def _head(pen: Pen, rng: Random, centre: Point, radius: float, skin: Colour) -> None:
    x, y = centre
    pen.disc((x - radius * 0.15, y + radius * 0.15), radius, rng.choice(HAIRS))
    pen.disc((x + radius * 0.12, y - radius * 0.12), radius * 0.85, skin)


def draw_car(pen: Pen, rng: Random) -> None:
    paint, half = _paint(rng), rng.uniform(1.1, 1.4)
    boot, rake = rng.choice([(0.04, 0.12), (0.08, 0.35), (0.4, 0.3)])
    back, front = -half + boot, half - rng.uniform(0.45, 0.6)
    pen.polygon([(back, 0.58), (back + rake, 1), (front - 0.35, 1), (front, 0.58)], paint)
    windows = [(back + 0.13, 0.63), (back + rake + 0.06, 0.92), (front - 0.39, 0.92)]
    pen.polygon([*windows, (front - 0.15, 0.63)], darker(GLASS, rng.uniform(0, 0.6)))
    pillar = (back + front) / 2
    pen.rectangle((pillar - 0.04, 0.6, pillar + 0.04, 0.96), paint)
    pen.rectangle((-half, 0.16, half, 0.62), paint, 0.14)
    pen.rectangle((-half, 0.16, half, 0.28), darker(paint), 0.05)
    pen.rectangle((pillar + 0.08, 0.5, pillar + 0.22, 0.53), darker(paint, 0.4))
    _lamps(pen, half, 0.42, 0.1)
    _wheels(pen, [-half * 0.6, half * 0.6], rng.uniform(0.2, 0.24))


def draw_bus(pen: Pen, rng: Random) -> None:
    paint, half = _paint(rng), rng.uniform(1.15, 1.55)
    glass = darker(GLASS, rng.uniform(0, 0.6))
    pen.rectangle((-half, 0.1, half, 1), paint, 0.1)
    pen.rectangle((-half, 0.36, half, 0.44), rng.choice([WHITE, darker(paint), _paint(rng)]))
    count = rng.randint(4, 7)
    pitch = (2 * half - 0.55) / count
    for index in range(count):
        left = -half + 0.1 + index * pitch
        pen.rectangle((left, 0.53, left + pitch - 0.05, 0.87), glass, 0.03)
    pen.rectangle((half - 0.42, 0.16, half - 0.16, 0.87), darker(glass, 0.15), 0.02)
    pen.rectangle((half - 0.11, 0.48, half, 0.87), glass, 0.02)
    _lamps(pen, half, 0.22, 0.06)
    _wheels(pen, [-half * 0.6, half * 0.52], 0.15)


def draw_truck(pen: Pen, rng: Random) -> None:
    cab, cargo, half = _paint(rng), lighter(_paint(rng), rng.uniform(0, 0.8)), rng.uniform(0.9, 1.3)
    joint = half - 0.58
    pen.rectangle((-half, 0.14, half, 0.27), darker(STEEL, 0.75))
    pen.rectangle((-half, 0.27, joint - 0.04, 1), cargo, 0.03)
    if rng.random() < 0.5:
        pen.disc(((joint - half) / 2, 0.64), rng.uniform(0.12, 0.22), _paint(rng))
    else:
        pen.rectangle((-half, 0.45, joint - 0.04, rng.uniform(0.52, 0.7)), _paint(rng))
    pen.polygon(
        [(joint, 0.18), (joint, 0.76), (half - 0.18, 0.76), (half, 0.48), (half, 0.18)], cab
    )
    window = [(joint + 0.1, 0.48), (joint + 0.1, 0.7), (half - 0.21, 0.7), (half - 0.07, 0.48)]
    pen.polygon(window, GLASS)
    _lamps(pen, half, 0.26, 0.06)
    _wheels(pen, [-half + 0.28, -half + rng.choice([0.28, 0.6]), half - 0.3], 0.15)


def draw_person(pen: Pen, rng: Random) -> None:
    shirt, trousers, skin = _paint(rng), darker(_paint(rng), 0.55), rng.choice(SKINS)
    stride = rng.uniform(0.04, 0.2)
    pen.stroke([(0, 0.72), (-stride * 0.7, 0.58), (-stride, 0.46)], 0.06, darker(skin, 0.15))
    for side in (-1, 1):
        foot = side * stride
        pen.stroke([(0, 0.46), (foot * 0.6 + 0.02, 0.26), (foot, 0.05)], 0.09, trousers)
        pen.stroke([(foot, 0.025), (foot + 0.06, 0.025)], 0.055, RUBBER)
    if rng.random() < 0.3:
        pen.rectangle((-0.19, 0.5, -0.05, 0.74), _paint(rng), 0.04)
    if rng.random() < 0.3:
        pen.polygon([(-0.08, 0.56), (0.08, 0.56), (0.16, 0.3), (-0.16, 0.3)], shirt)
    pen.rectangle((-0.1, 0.43, 0.1, 0.79), shirt, 0.07)
    pen.stroke([(stride * 0.5, 0.58), (stride + 0.04, 0.48)], 0.06, skin)
    pen.stroke([(0, 0.72), (stride * 0.5, 0.58)], 0.07, darker(shirt, 0.2))
    _head(pen, rng, (0.01, 0.88), 0.1, skin)


def draw_cyclist(pen: Pen, rng: Random) -> None:
    frame, shirt, skin = _paint(rng), _paint(rng), rng.choice(SKINS)
    rear, front, crank, saddle, bar = (
        (-0.32, 0.2),
        (0.32, 0.2),
        (-0.03, 0.2),
        (-0.13, 0.5),
        (0.23, 0.55),
    )
    for hub in (rear, front):
        pen.ring(hub, 0.2, 0.04, RUBBER)
        pen.ring(hub, 0.165, 0.018, STEEL)
    pen.stroke([saddle, rear, crank, saddle, (0.25, 0.46), crank], 0.03, frame)
    pen.stroke([front, bar], 0.03, frame)
    shoulder = (rng.uniform(-0.04, 0.12), 0.77)
    pedal = (rng.uniform(-0.1, 0.05), rng.uniform(0.14, 0.26))
    pen.stroke([(-0.12, 0.53), (0.06, 0.42), pedal], 0.08, darker(_paint(rng), 0.45))
    pen.stroke([(-0.11, 0.57), shoulder], 0.16, shirt)
    pen.stroke([shoulder, (0.14, 0.62), bar], 0.05, skin)
    _head(pen, rng, (shoulder[0] + 0.05, 0.9), 0.085, skin)


def draw_dog(pen: Pen, rng: Random) -> None:
    fur, half = mix(rng.choice(FURS), rng.choice(FURS), 0.2), rng.uniform(0.38, 0.55)
    stride = rng.uniform(0.03, 0.16)
    for hip in (-half + 0.1, half - 0.12):
        pen.stroke([(hip, 0.4), (hip - stride, 0.06)], 0.12, darker(fur))
        pen.stroke([(hip, 0.4), (hip + stride, 0.06)], 0.12, fur)
    pen.stroke([(-half + 0.05, 0.58), (-half - 0.18, rng.uniform(0.6, 0.9))], 0.09, fur)
    pen.rectangle((-half, 0.3, half, 0.67), fur, 0.17)
    pen.ellipse((-0.22, 0.44, 0.12, 0.67), rng.choice([fur, *FURS]))
    pen.stroke([(half - 0.12, 0.55), (half + 0.02, 0.8), (half + 0.27, 0.75)], 0.18, fur)
    pen.disc((half + 0.02, 0.81), 0.18, fur)
    pen.ellipse((half - 0.17, 0.66, half - 0.02, 0.98), darker(fur, 0.4))
    pen.disc((half + 0.34, 0.78), 0.045, RUBBER)
    pen.disc((half + 0.1, 0.86), 0.028, RUBBER)


def _pole(pen: Pen) -> None:
    pen.rectangle((-0.016, 0, 0.016, 0.8), darker(STEEL, 0.55))
    pen.start_measuring()


def draw_traffic_light(pen: Pen, rng: Random) -> None:
    _pole(pen)
    pen.rectangle(
        (-0.085, 0.58, 0.085, 1), rng.choice([RUBBER, (52, 60, 66), (222, 170, 36)]), 0.04
    )
    lit = rng.randrange(3)
    for index, colour in enumerate([(255, 64, 52), (255, 200, 48), (56, 230, 116)]):
        pen.disc((0, 0.92 - 0.13 * index), 0.054, colour if index == lit else darker(colour, 0.6))


def draw_road_sign(pen: Pen, rng: Random) -> None:
    _pole(pen)
    red, blue, centre, radius = (218, 44, 44), (34, 100, 206), (0.0, 0.83), 0.17

    def regular(sides: int, size: float, phase: float) -> list[Point]:
        angles = [2 * math.pi * (corner + phase) / sides for corner in range(sides)]
        return [(size * math.sin(angle), centre[1] + size * math.cos(angle)) for angle in angles]

    match rng.choice(["stop", "warning", "one way"]):
        case "stop":
            pen.polygon(regular(8, radius, 0.5), WHITE)
            pen.polygon(regular(8, radius * 0.87, 0.5), red)
            pen.rectangle((-0.1, 0.8, 0.1, 0.86), WHITE)
        case "warning":
            pen.polygon(regular(3, radius * 1.25, 0), red)
            pen.polygon(regular(3, radius * 0.8, 0), WHITE)
            pen.stroke([(0, 0.8), (0, 0.88)], 0.028, RUBBER)
        case _:
            pen.disc(centre, radius, WHITE)
            pen.disc(centre, radius * 0.88, blue)
            pen.rectangle((-0.1, 0.805, 0.03, 0.855), WHITE)
            pen.polygon([(0.02, 0.75), (0.02, 0.91), (0.11, 0.83)], WHITE)


class Figure(NamedTuple):
    label: str
    draw: Callable[[Pen, Random], None]
    height: float  # As a fraction of the picture's, when standing at its lower edge.
    half_width: float  # In units of its own height; roughly, for placing it.
    on_road: bool
    frequency: float


# A figure's position in this list is its class.
FIGURES = [
    Figure("car", draw_car, 0.18, 1.25, on_road=True, frequency=3),
    Figure("bus", draw_bus, 0.30, 1.35, on_road=True, frequency=1.2),
    Figure("truck", draw_truck, 0.29, 1.1, on_road=True, frequency=1.2),
    Figure("cyclist", draw_cyclist, 0.23, 0.52, on_road=True, frequency=1.3),
    Figure("person", draw_person, 0.25, 0.2, on_road=False, frequency=3),
    Figure("dog", draw_dog, 0.125, 0.75, on_road=False, frequency=1.2),
    Figure("traffic light", draw_traffic_light, 0.46, 0.1, on_road=False, frequency=0.9),
    Figure("road sign", draw_road_sign, 0.36, 0.17, on_road=False, frequency=0.9),
]
