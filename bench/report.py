"""The results of a benchmark, as a Markdown table and as JSON."""

import json
import statistics
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

KILN = "kiln"


@dataclass
class Row:
    """One case's times in milliseconds, by runtime. kiln's is absent if kiln failed."""

    case: str
    times: dict[str, float] = field(default_factory=dict)

    def record(self, runtime: str, milliseconds: float) -> None:
        """Keep a runtime's best time: noise only ever adds to it."""
        self.times[runtime] = min(milliseconds, self.times.get(runtime, milliseconds))
        print(f"{self.case}: {runtime} {milliseconds:.3f} ms", file=sys.stderr, flush=True)

    def speed_up(self, rivals: list[str]) -> float | None:
        """Return how many times as fast kiln is as the fastest of `rivals`."""
        if KILN not in self.times or not rivals:
            return None
        return min(self.times[rival] for rival in rivals) / self.times[KILN]


@dataclass
class Report:
    setup: str  # The hardware, the settings and the peers' versions.
    peers: list[str]
    rivals: list[str]  # The peers that the speed-up is taken against.
    rows: list[Row]
    groups: dict[str, list[str]]  # Named sets of cases, each of which gets a geometric mean.

    def is_complete(self) -> bool:
        return all(KILN in row.times for row in self.rows)

    def geometric_means(self) -> dict[str, float]:
        """Leave out a group that lacks a result, since the rest alone could flatter."""
        speed_ups = {row.case: ratio for row in self.rows if (ratio := row.speed_up(self.rivals))}
        return {
            name: statistics.geometric_mean(speed_ups[case] for case in cases)
            for name, cases in self.groups.items()
            if cases and all(case in speed_ups for case in cases)
        }

    def markdown(self) -> str:
        runtimes = [KILN, *self.peers]
        header = ["Case", *(f"{runtime} (ms)" for runtime in runtimes)]
        if self.rivals:
            header.append("Speed-up")
        table = [header, ["---", *["---:"] * (len(header) - 1)]]
        for row in self.rows:
            cells = [
                f"{row.times[name]:.3f}" if name in row.times else "failed" for name in runtimes
            ]
            if self.rivals:
                ratio = row.speed_up(self.rivals)
                cells.append(f"{ratio:.2f}x" if ratio else "")
            table.append([row.case, *cells])

        lines = [self.setup, "", *(f"| {' | '.join(cells)} |" for cells in table)]
        if self.rivals:
            rival = " and ".join(self.rivals)
            rival = f"the best of {rival}" if len(self.rivals) > 1 else rival
            lines += ["", f"The speed-up is the time of {rival} divided by kiln's.", ""]
        for name, mean in self.geometric_means().items():
            lines.append(f"- Geometric mean, {name}: **{mean:.2f}x**")
        return "\n".join(lines)

    def publish(self, json_file: Path | None) -> None:
        print(self.markdown())
        if json_file:
            document = {
                "setup": self.setup,
                "rivals": self.rivals,
                "rows": [
                    asdict(row) | {"speed_up": row.speed_up(self.rivals)} for row in self.rows
                ],
                "geometric_means": self.geometric_means(),
            }
            json_file.write_text(json.dumps(document, indent=2) + "\n")
