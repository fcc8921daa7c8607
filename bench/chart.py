#!/usr/bin/env python3
"""Draw the speed-ups in a benchmark's JSON results as an SVG bar chart, a colour for each file."""

import argparse
import json
import math
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

# There is no background, and these can be read on white and on black.
INK = "#7d8590"
COLOURS = ["#2f81d6", "#d9772b", "#3a9b5c", "#a371d9"]

WIDTH = 640
LEFT = 120
RIGHT = 50
TOP = 52
BOTTOM = 26
BAR = 12
GAP = 9


class Series(NamedTuple):
    title: str
    rivals: list[str]
    speed_ups: dict[str, float]


def read_series(path: str) -> Series:
    try:
        results = json.loads(Path(path).read_text())
        speed_ups = {row["case"]: row["speed_up"] for row in results["rows"] if row["speed_up"]}
        series = Series(results["title"], results["rivals"], speed_ups)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise argparse.ArgumentTypeError(f"{path} has no benchmark's results: {error}") from error
    if not speed_ups:
        raise argparse.ArgumentTypeError(f"{path} has no speed-ups; it takes a run with peers")
    return series


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text {place} font-size="{size}">{escape(words)}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{BAR - 1}" fill="{colour}"/>'


def draw(all_series: list[Series]) -> str:
    cases = list(dict.fromkeys(case for series in all_series for case in series.speed_ups))
    largest = math.ceil(max(max(series.speed_ups.values()) for series in all_series))
    unit = (WIDTH - LEFT - RIGHT) / largest
    pitch = BAR * len(all_series) + GAP
    end = TOP + pitch * len(cases)

    rivals = all_series[0].rivals
    rival = f"the faster of {' and '.join(rivals)}" if len(rivals) > 1 else rivals[0]
    items = [text(LEFT, 16, f"Speed-up over {rival}", size=14)]
    for tick in range(largest + 1):
        x, opacity = LEFT + tick * unit, 1 if tick == 1 else 0.3
        line = f'd="M{x:.1f} {TOP - GAP / 2}V{end}"'
        items.append(f'<path {line} stroke="{INK}" stroke-opacity="{opacity}"/>')
        items.append(text(x, end + 16, f"{tick}x", "middle"))
    for row, case in enumerate(cases):
        items.append(text(LEFT - 8, TOP + row * pitch + (pitch - GAP) / 2 + 4, case, "end"))
    for index, series in enumerate(all_series):
        colour, x = COLOURS[index], LEFT + 90 * index
        items += [box(x, 27, BAR - 1, colour), text(x + BAR + 4, 37, series.title)]
        for case, ratio in series.speed_ups.items():
            y = TOP + cases.index(case) * pitch + index * BAR
            items.append(box(LEFT, y, ratio * unit, colour))
            items.append(text(LEFT + ratio * unit + 4, y + BAR - 2, f"{ratio:.2f}", size=11))

    size = f'width="{WIDTH}" height="{end + BOTTOM}" viewBox="0 0 {WIDTH} {end + BOTTOM}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" fill="{INK}">'
    return "\n".join([start, *items, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=read_series, metavar="RESULTS.json")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="CHART.svg")
    arguments = parser.parse_args()
    if len(arguments.results) > len(COLOURS):
        parser.error(f"a chart has room for {len(COLOURS)} files")
    if any(series.rivals != arguments.results[0].rivals for series in arguments.results):
        parser.error("the files' speed-ups are over different peers")
    arguments.output.write_text(draw(arguments.results))


if __name__ == "__main__":
    main()
