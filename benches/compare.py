"""Times tileconv and PyTorch side by side on files of problems. Prints CSV, then Markdown.

Both are timed alike: the median of graph replays, on random data, over sets of buffers that
together exceed the L2 cache several times. tileconv checks each result before it times it.
PyTorch autotunes, and gets the faster of channels-last and channels-first.
"""

import argparse
import csv
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields
from functools import partial
from itertools import groupby
from pathlib import Path

import torch
from peer import DEFAULT_TILECONV, DTYPES, Problem, Record, convolve, tileconv

ROTATED_BYTES = 256 << 20
FEWEST_SETS, MOST_SETS = 4, 32
REPLAYS = 6
WORST_CASES = 10


@dataclass(frozen=True)
class Row:
    """One problem in one direction. Times are in microseconds."""

    file: str
    line: int
    comment: str
    direction: str
    tileconv_us: float
    peer_us: float
    floor_us: float
    speedup: float
    peer_layout: str
    instance: str


@dataclass(frozen=True)
class Ceilings:
    """What the GPU reaches on a plain copy and on a large 16-bit matrix product."""

    bytes_per_us: float
    multiply_adds_per_us: float

    def floor_us(self, problem: Problem) -> float:
        memory = problem["bytes"] / self.bytes_per_us
        return max(memory, problem["multiply_adds"] / self.multiply_adds_per_us)


def graph_us(calls: Sequence[Callable[[], torch.Tensor]]) -> float:
    """The time of one call, from replays of a graph that holds them all."""
    for call in calls[:2]:
        call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [call() for call in calls]  # Kept, so that the outputs rotate too.
    graph.replay()
    times = []
    for _ in range(REPLAYS):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) * 1e3 / len(outputs))
    return float(statistics.median(times))


def measure_ceilings() -> Ceilings:
    source = torch.randn(1 << 29, device="cuda", dtype=torch.float16)
    target = torch.empty_like(source)
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    copy_us = graph_us([lambda: torch.neg(source, out=target)] * 4)
    product_us = graph_us([lambda: matrix @ matrix] * 4)
    return Ceilings(2 * source.nbytes / copy_us, len(matrix) ** 3 / product_us)


def peer_times(
    problem: Problem, directions: Iterable[str], last: bool
) -> dict[str, float]:
    """PyTorch's time in each direction, with channels last or first."""

    def draw(shape: list[int]) -> torch.Tensor:
        stored = [shape[0], *shape[2:], shape[1]] if last else shape
        values = torch.empty(
            stored, device="cuda", dtype=DTYPES[problem["dtype"]]
        ).uniform_(-1, 1)
        return values.movedim(-1, 1) if last else values

    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = problem[
        "tf32"
    ]
    count = min(
        MOST_SETS, max(FEWEST_SETS, -(-ROTATED_BYTES // max(1, problem["bytes"])))
    )
    sets = [
        (draw(problem["x"]), draw(problem["w"]), draw(problem["y"]))
        for _ in range(count)
    ]
    return {
        d: graph_us([partial(convolve, problem, d, *s) for s in sets])
        for d in directions
    }


def compare_line(
    path: Path, records: list[Record], ceilings: Ceilings, same_layout: bool
) -> Iterator[Row]:
    problem = records[0]["problem"]
    if problem["padding"] != problem["padding_after"]:
        raise RuntimeError("PyTorch cannot pad the two sides differently")
    layouts = [problem["channels_last"]] if same_layout else [True, False]
    directions = [record["direction"] for record in records]
    times = {last: peer_times(problem, directions, last) for last in layouts}
    for record in records:
        peer_us, last = min(
            (times[last][record["direction"]], last) for last in layouts
        )
        yield Row(
            file=path.stem,
            line=record["line"],
            comment=record.get("comment", ""),
            direction=record["direction"],
            tileconv_us=record["time_us"],
            peer_us=peer_us,
            floor_us=ceilings.floor_us(problem),
            speedup=peer_us / record["time_us"],
            peer_layout="channels_last" if last else "channels_first",
            instance=record["instance"],
        )


def cell(value: object) -> str:
    """A CSV field. Text that a spreadsheet would run as a formula is quoted."""
    text = f"{value:.2f}" if isinstance(value, float) else str(value)
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in [header, ["---"] * len(header), *rows]:
        texts = (
            f"{v:.2f}" if isinstance(v, float) else str(v).replace("|", r"\|")
            for v in row
        )
        print("|", " | ".join(texts), "|")


def print_summary(rows: list[Row]) -> None:
    def means(name: str, part: list[Row]) -> list[object]:
        speedup = statistics.geometric_mean(row.speedup for row in part)
        ours = statistics.geometric_mean(row.tileconv_us / row.floor_us for row in part)
        return [
            name,
            len(part),
            speedup,
            min(row.speedup for row in part),
            ours,
            ours * speedup,
        ]

    parts: dict[str, list[Row]] = {}
    for name, row in [*((r.file, r) for r in rows), *((r.direction, r) for r in rows)]:
        parts.setdefault(name, []).append(row)
    print_table(
        [
            "geometric mean of",
            "cases",
            "speedup",
            "worst",
            "tileconv / floor",
            "PyTorch / floor",
        ],
        [means(name, part) for name, part in [*parts.items(), ("all", rows)]],
    )
    worst = sorted(rows, key=lambda row: row.speedup)[:WORST_CASES]
    print_table(
        [
            "worst cases",
            "line",
            "",
            "direction",
            "tileconv us",
            "PyTorch us",
            "floor us",
            "speedup",
        ],
        [astuple(row)[:8] for row in worst],
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="+", type=Path, help="files of MIOpenDriver commands"
    )
    parser.add_argument(
        "--tileconv", type=Path, default=DEFAULT_TILECONV, help="the command"
    )
    parser.add_argument("--bundle", help="take the instances from this bundle")
    parser.add_argument("--direction", help="only these: fwd, bwd_data, bwd_weight")
    parser.add_argument("--tf32", action="store_true", help="allow TF32 on both sides")
    parser.add_argument(
        "--same-layout",
        action="store_true",
        help="time PyTorch only in the problem's layout",
    )
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU; install its CUDA or ROCm build")
    options = ["--device", "gpu", *(["--tf32"] if arguments.tf32 else [])]
    for name in ("bundle", "direction"):
        if value := getattr(arguments, name):
            options.append(f"--{name}={value}")

    torch.backends.cudnn.benchmark = True
    ceilings = measure_ceilings()
    rows: list[Row] = []
    failures: list[str] = []
    output = csv.writer(sys.stdout, lineterminator="\n")
    output.writerow(field.name for field in fields(Row))
    for path in arguments.files:
        torch.cuda.empty_cache()
        records = tileconv(
            arguments.tileconv, ["bench", *options, f"--problems={path}"]
        )
        failures += [
            f"{path}:{r['line']}: {r['error']}" for r in records if not r["ok"]
        ]
        timed = (record for record in records if record["ok"] and record["time_us"] > 0)
        for line, group in groupby(timed, key=lambda record: record["line"]):
            try:
                new = list(
                    compare_line(path, list(group), ceilings, arguments.same_layout)
                )
            except RuntimeError as error:
                failures.append(f"{path}:{line}: {error}")
                continue
            rows += new
            output.writerows(map(cell, astuple(row)) for row in new)
            sys.stdout.flush()

    print(
        f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, "
        f"cuDNN {torch.backends.cudnn.version()}. The floor is the slower of "
        f"{ceilings.bytes_per_us / 1e6:.2f} TB/s and "
        f"{2 * ceilings.multiply_adds_per_us / 1e6:.0f} TFLOP/s, both measured in this run."
    )
    if rows:
        print_summary(rows)
    for failure in failures:
        print(f"failed: {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
