"""The results of a benchmark, as a Markdown table and as JSON."""

import json
import statistics
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

KILN = "kiln"
TUNED = "kiln tuned"


@dataclass
class Row:
    """One case's times in milliseconds, by runtime. One that failed is absent."""

    case: str
    times: dict[str, float] = field(default_factory=dict)
    batch: int = 1

    def record(self, runtime: str, milliseconds: float) -> None:
        """Keep a runtime's best time: noise only ever adds to it."""
        self.times[runtime] = min(milliseconds, self.times.get(runtime, milliseconds))
        print(f"{self.case}: {runtime} {milliseconds:.3f} ms", file=sys.stderr, flush=True)

    def speed_up(self, rivals: list[str], runtime: str = KILN) -> float | None:
        """Return how many times as fast a runtime is as the fastest of `rivals`."""
        if not rivals or any(name not in self.times for name in [runtime, *rivals]):
            return None
        return min(self.times[rival] for rival in rivals) / self.times[runtime]

    def images_per_second(self) -> float | None:
        return 1000 * self.batch / self.times[KILN] if KILN in self.times else None


def cell(number: float | None, template: str, otherwise: str = "") -> str:
    return otherwise if number is None else template.format(number)


def markdown_table(columns: dict[str, list[str]]) -> list[str]:
    """Return its lines. All columns but the first are aligned to the right."""
    table = [list(columns), ["---", *["---:"] * (len(columns) - 1)]]
    table += map(list, zip(*columns.values(), strict=True))
    return [f"| {' | '.join(cells)} |" for cells in table]


@dataclass
class Report:
    setup: str  # The hardware, the settings and the peers' versions.
    peers: list[str]
    rivals: list[str]  # The peers that the speed-up is taken against.
    rows: list[Row]
    groups: dict[str, list[str]]  # Named sets of cases, each of which gets a geometric mean.
    variants: list[str] = field(default_factory=list)  # kiln's engines other than the default.
    title: str = KILN  # What a chart calls the results.

    def is_complete(self) -> bool:
        needed = [KILN, *self.variants, *self.rivals]
        return all(name in row.times for row in self.rows for name in needed)

    def geometric_means(self, runtime: str = KILN) -> dict[str, float]:
        """Leave out a group that lacks a result, since the rest alone could flatter."""
        speed_ups = {
            row.case: ratio for row in self.rows if (ratio := row.speed_up(self.rivals, runtime))
        }
        return {
            name: statistics.geometric_mean(speed_ups[case] for case in cases)
            for name, cases in self.groups.items()
            if cases and all(case in speed_ups for case in cases)
        }

    def columns(self) -> dict[str, list[str]]:
        rows = self.rows
        columns = {"Case": [row.case for row in rows]}
        for name in [KILN, *self.variants, *self.peers]:
            columns[f"{name} (ms)"] = [cell(row.times.get(name), "{:.3f}", "none") for row in rows]
        if any(row.batch > 1 for row in rows):
            columns["Images/s"] = [cell(row.images_per_second(), "{:,.0f}") for row in rows]
        for name in [KILN, *self.variants] if self.rivals else []:
            heading = "Speed-up" if name == KILN else f"Speed-up, {name}"
            columns[heading] = [cell(row.speed_up(self.rivals, name), "{:.2f}x") for row in rows]
        if TUNED in self.variants:
            gains = [row.speed_up([KILN], TUNED) for row in rows]
            columns["Untuned over tuned"] = [cell(gain, "{:.3f}") for gain in gains]
        return columns

    def markdown(self) -> str:
        lines = [self.setup, "", *markdown_table(self.columns())]
        if self.rivals:
            rival = " and ".join(self.rivals)
            rival = f"the best of {rival}" if len(self.rivals) > 1 else rival
            lines += ["", f"The speed-up is the time of {rival} divided by kiln's.", ""]
        for runtime in [KILN, *self.variants]:
            which = "" if runtime == KILN else f", {runtime}"
            for name, mean in self.geometric_means(runtime).items():
                lines.append(f"- Geometric mean, {name}{which}: **{mean:.2f}x**")
        return "\n".join(lines)

    def publish(self, json_file: Path | None) -> None:
        print(self.markdown(), flush=True)
        if json_file:
            document = {
                "title": self.title,
                "setup": self.setup,
                "rivals": self.rivals,
                "rows": [
                    asdict(row) | {"speed_up": row.speed_up(self.rivals)} for row in self.rows
                ],
                "geometric_means": self.geometric_means(),
            }
            json_file.write_text(json.dumps(document, indent=2) + "\n")
