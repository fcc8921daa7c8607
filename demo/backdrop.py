"""Everything in a scene that is not to be detected: sky, town, trees and street.

Coordinates are fractions of the picture's height, from its lower left corner.
"""

from random import Random
from typing import NamedTuple

from demo.pen import Colour, Pen, darker, lighter, mix


class Light(NamedTuple):
    zenith: Colour
    horizon: Colour
    sun: Colour
    darkness: float


class Street(NamedTuple):
    """The heights at which the near pavement, the road and the far pavement end."""

    near_kerb: float
    far_kerb: float
    house_fronts: float


LIGHTS = [
    Light((74, 156, 232), (200, 232, 250), (255, 246, 196), 0.0),
    Light((112, 190, 226), (252, 238, 208), (255, 232, 150), 0.0),
    Light((104, 96, 176), (255, 182, 122), (255, 226, 160), 0.18),
    Light((226, 126, 150), (255, 218, 160), (255, 248, 224), 0.1),
    Light((18, 24, 66), (74, 82, 146), (238, 240, 250), 0.45),
]
WALLS = [
    (226, 170, 132), (198, 108, 88), (238, 220, 184), (150, 176, 196), (168, 196, 170),
    (214, 164, 176), (232, 198, 118), (140, 142, 170),
]  # fmt: skip
LEAVES = [(66, 148, 84), (104, 172, 76), (46, 120, 92), (226, 150, 60), (238, 170, 192)]
LAMPLIGHT = (255, 222, 132)


def draw_backdrop(pen: Pen, rng: Random, width: float) -> Street:
    light = rng.choice(LIGHTS)
    street = Street(rng.uniform(0.08, 0.13), far := rng.uniform(0.35, 0.44), far + 0.08)
    _sky(pen, rng, width, light)
    _distance(pen, rng, width, light, street.house_fronts)
    density = rng.choice([0.25, 0.7, 0.95])
    left = rng.uniform(-0.2, 0)
    while left < width:
        right = left + rng.uniform(0.16, 0.32)
        if rng.random() < density:
            _house(pen, rng, left, right, light, street.house_fronts)
        left = right + rng.uniform(0, 0.03)
    _ground(pen, rng, width, light, street)
    for _ in range(rng.randint(2, 4) + round(5 * (1 - density))):
        _tree(pen, rng, rng.uniform(0, width), light, street.house_fronts - 0.008)
    for _ in range(rng.randint(0, 3)):
        _street_lamp(pen, rng.uniform(0, width), light, street.house_fronts - 0.015)
    return street


def _sky(pen: Pen, rng: Random, width: float, light: Light) -> None:
    bands = 64
    for band in range(bands):
        bottom = 0.4 + 0.6 * band / bands
        colour = mix(light.horizon, light.zenith, band / bands)
        pen.rectangle((0, bottom, width, bottom + 0.012), colour)
    pen.disc((rng.uniform(0, width), rng.uniform(0.72, 0.95)), rng.uniform(0.03, 0.07), light.sun)
    cloud = lighter(light.horizon, 0.7 - 1.4 * light.darkness)
    for _ in range(rng.randint(1, 5)):
        x, y, size = rng.uniform(0, width), rng.uniform(0.76, 0.96), rng.uniform(0.02, 0.045)
        pen.rectangle((x - 2.4 * size, y, x + 2.4 * size, y + size), cloud, size)
        pen.disc((x - 0.7 * size, y + size), size * 0.95, cloud)
        pen.disc((x + 0.7 * size, y + size * 0.85), size * 0.75, cloud)


def _distance(pen: Pen, rng: Random, width: float, light: Light, base: float) -> None:
    hilly = rng.random() < 0.5
    for haze in (0.7, 0.45):
        solid = darker((70, 140, 110) if hilly else (96, 112, 150), light.darkness)
        colour = mix(solid, light.horizon, haze)
        for _ in range(4 if hilly else 12):
            x, height = rng.uniform(0, width), rng.uniform(0.2, 0.55) * haze
            if hilly:
                pen.ellipse((x - 0.55, base - height, x + 0.55, base + height), colour)
            else:
                pen.rectangle((x - 0.05, base, x + rng.uniform(0.02, 0.08), base + height), colour)


def _house(pen: Pen, rng: Random, left: float, right: float, light: Light, base: float) -> None:
    wall = darker(mix(rng.choice(WALLS), rng.choice(WALLS), 0.25), light.darkness)
    floors, storey = rng.randint(2, 5), rng.uniform(0.06, 0.075)
    top = base + floors * storey + 0.02
    pen.rectangle((left, base, right, top), wall)
    if rng.random() < 0.4:
        ridge = ((left + right) / 2, top + 0.06)
        pen.polygon([(left - 0.01, top), ridge, (right + 0.01, top)], darker(wall, 0.45))
    else:
        pen.rectangle((left - 0.005, top - 0.005, right + 0.005, top + 0.008), darker(wall))
    columns = rng.randint(3, 5)
    pitch, door = (right - left) / columns, rng.randrange(columns)
    pane = mix(darker(wall, 0.55), light.zenith, 0.35)
    for floor in range(floors):
        for column in range(columns):
            x, y = left + (column + 0.25) * pitch, base + (floor + 0.35) * storey
            is_door = (floor, column) == (0, door)
            colour = LAMPLIGHT if rng.random() < light.darkness * 1.3 else pane
            pen.rectangle((x, base if is_door else y, x + pitch / 2, y + storey * 0.55), colour)


def _ground(pen: Pen, rng: Random, width: float, light: Light, street: Street) -> None:
    paving = darker(mix((206, 200, 190), rng.choice(WALLS), 0.25), light.darkness)
    asphalt = darker((104, 108, 120), light.darkness * 0.7 + rng.uniform(0, 0.2))
    marking = darker((240, 238, 226), light.darkness * 0.7)
    pen.rectangle((0, 0, width, street.house_fronts), paving)
    pen.rectangle((0, street.near_kerb, width, street.far_kerb), asphalt)
    for kerb in (street.near_kerb, street.far_kerb):
        pen.rectangle((0, kerb - 0.006, width, kerb + 0.004), darker(paving, 0.2))
    middle = street.near_kerb + 0.55 * (street.far_kerb - street.near_kerb)
    shift = rng.uniform(-0.2, 0)
    for dash in range(int(width / 0.2) + 2):
        x = shift + dash * 0.2
        pen.rectangle((x, middle - 0.004, x + 0.1, middle + 0.004), marking)
    if rng.random() < 0.5:
        x, pitch = rng.uniform(0.1, width - 0.1), (street.far_kerb - street.near_kerb) / 7
        pen.rectangle((x - 0.15, middle - 0.006, x + 0.15, middle + 0.006), asphalt)
        for stripe in range(7):
            y, half = street.near_kerb + (stripe + 0.25) * pitch, 0.12 - 0.006 * stripe
            pen.rectangle((x - half, y, x + half, y + pitch / 2), marking)


def _tree(pen: Pen, rng: Random, x: float, light: Light, base: float) -> None:
    leaves, size = darker(rng.choice(LEAVES), light.darkness), rng.uniform(0.04, 0.07)
    pen.rectangle((x - 0.007, base, x + 0.007, base + 2 * size), darker((112, 78, 54)))
    for shade in (0.25, 0.18, 0.1, 0.0):
        centre = x + rng.uniform(-0.5, 0.5) * size, base + rng.uniform(1.9, 2.8) * size
        pen.disc(centre, size * (0.65 + shade), darker(leaves, shade))


def _street_lamp(pen: Pen, x: float, light: Light, base: float) -> None:
    top = base + 0.25
    pen.stroke([(x, base), (x, top), (x + 0.04, top + 0.01)], 0.007, (58, 64, 78))
    bulb = LAMPLIGHT if light.darkness else (236, 238, 240)
    pen.ellipse((x + 0.025, top - 0.008, x + 0.06, top + 0.008), bulb)
