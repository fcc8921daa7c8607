"""The results of the CPU benchmark, as Markdown tables and as JSON."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field

from cpu_peers import ONNX_RUNTIME
from report import KILN, cell, markdown_table

ONE_THREAD = "kiln, 1 thread"
MEBIBYTE = 1 << 20


def _ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator and denominator and denominator > 0 else None


@dataclass
class Result:
    """One case's figures, by runtime. One that failed is absent."""

    case: str
    times: dict[str, float] = field(default_factory=dict)  # In milliseconds.
    peak_bytes: dict[str, int] = field(default_factory=dict)

    def record(self, runtime: str, milliseconds: float, peak_bytes: int) -> None:
        """Keep the least of each figure: noise only ever adds to it."""
        self.times[runtime] = min(milliseconds, self.times.get(runtime, milliseconds))
        self.peak_bytes[runtime] = min(peak_bytes, self.peak_bytes.get(runtime, peak_bytes))
        figures = f"{milliseconds:.3f} ms, {peak_bytes / MEBIBYTE:.0f} MiB"
        print(f"{self.case}: {runtime} {figures}", file=sys.stderr, flush=True)

    def speed_up(self) -> float | None:
        """Against the fastest peer that ran the case."""
        peers = [time for name, time in self.times.items() if name not in (KILN, ONE_THREAD)]
        return _ratio(min(peers, default=None), self.times.get(KILN))

    def scaling(self) -> float | None:
        return _ratio(self.times.get(ONE_THREAD), self.times.get(KILN))

    def mebibytes(self, runtime: str, less_bytes: int = 0) -> float | None:
        peak = self.peak_bytes.get(runtime)
        return None if peak is None else (peak - less_bytes) / MEBIBYTE

    def memory_ratio(self, less_bytes: int = 0) -> float | None:
        """Return kiln's peak divided by ONNX Runtime's, of which `less_bytes` do not count."""
        return _ratio(self.mebibytes(KILN), self.mebibytes(ONNX_RUNTIME.name, less_bytes))


Figure = Callable[[Result], float | None]


@dataclass
class Section:
    """A group of cases at one precision."""

    group: str
    precision: str
    runtimes: list[str]
    import_bytes: int  # The peak of a Python that has only imported ONNX Runtime.
    results: list[Result] = field(default_factory=list)

    def is_complete(self) -> bool:
        """The other peers cannot read every model."""
        needed = {KILN, ONE_THREAD, ONNX_RUNTIME.name}.intersection(self.runtimes)
        return all(needed <= set(result.times) for result in self.results)

    def geometric_mean(self, figure: Figure) -> float | None:
        """There is none if a result is missing, since the rest alone could flatter."""
        values = [value for result in self.results if (value := figure(result))]
        return statistics.geometric_mean(values) if len(values) == len(self.results) else None

    def markdown(self) -> str:
        heading = f"### {self.precision.upper()}, {self.group}"
        return "\n".join([heading, "", *self._time_table(), "", *self._memory_table()])

    def document(self) -> dict[str, object]:
        rows = [
            asdict(result)
            | {
                "speed_up": result.speed_up(),
                "scaling": result.scaling(),
                "memory_ratio": result.memory_ratio(),
                "memory_ratio_less_import": result.memory_ratio(self.import_bytes),
            }
            for result in self.results
        ]
        return {
            "group": self.group,
            "precision": self.precision,
            "rows": rows,
            "speed_up": self.geometric_mean(Result.speed_up),
            "scaling": self.geometric_mean(Result.scaling),
        }

    def _column(self, figure: Figure, template: str) -> list[str]:
        return [cell(figure(result), template, "none") for result in self.results]

    def _time_table(self) -> list[str]:
        def times(runtime: str) -> list[str]:
            return [*self._column(lambda result: result.times.get(runtime), "{:.3f}"), ""]

        def ratios(figure: Figure) -> list[str]:
            mean = cell(self.geometric_mean(figure), "**{:.2f}x**", "none")
            return [*self._column(figure, "{:.2f}x"), mean]

        columns = {"Network": [*(result.case for result in self.results), "Geometric mean"]}
        columns |= {f"{name} (ms)": times(name) for name in self.runtimes if name != ONE_THREAD}
        if set(self.runtimes) - {KILN, ONE_THREAD}:
            columns["Speed-up"] = ratios(Result.speed_up)
        if ONE_THREAD in self.runtimes:
            columns[f"{ONE_THREAD} (ms)"] = times(ONE_THREAD)
            columns["Scaling"] = ratios(Result.scaling)
        return markdown_table(columns)

    def _memory_table(self) -> list[str]:
        peer = ONNX_RUNTIME.name
        bare = self.import_bytes
        columns = {
            "Network": [result.case for result in self.results],
            "kiln (MiB)": self._column(lambda result: result.mebibytes(KILN), "{:.0f}"),
        }
        if peer in self.runtimes:
            columns |= {
                f"{peer} (MiB)": self._column(lambda result: result.mebibytes(peer), "{:.0f}"),
                "Ratio": self._column(Result.memory_ratio, "{:.2f}"),
                "Less its import (MiB)": self._column(
                    lambda result: result.mebibytes(peer, bare), "{:.0f}"
                ),
                "Ratio to that": self._column(lambda result: result.memory_ratio(bare), "{:.2f}"),
            }
        return markdown_table(columns)
