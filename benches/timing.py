"""Timing PyTorch on the GPU, in the way that `tileconv bench` times itself."""

import argparse
import csv
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

import torch
from changes import BIAS_RELU, CHANGES, Change
from peer import DTYPES, convolve
from program import DEFAULT_TILECONV, Problem, Record, tileconv
from results import HEADER, Row, cell

ROTATED_BYTES = 256 << 20
FEWEST_SETS, MOST_SETS = 4, 32
REPLAYS = 6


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


def draw(problem: Problem, shape: list[int], last: bool) -> torch.Tensor:
    """A random tensor of the problem's type, with channels last or first."""
    stored = [shape[0], *shape[2:], shape[1]] if last else shape
    values = torch.empty(stored, device="cuda", dtype=DTYPES[problem["dtype"]])
    values.uniform_(-1, 1)
    return values.movedim(-1, 1) if last else values


def draw_sets(problem: Problem, last: bool) -> list[tuple[torch.Tensor, ...]]:
    """Tensors like x, w and y, as many times as it takes to exceed the L2 cache."""
    count = min(
        MOST_SETS, max(FEWEST_SETS, -(-ROTATED_BYTES // max(1, problem["bytes"])))
    )
    shapes = problem["x"], problem["w"], problem["y"]
    return [tuple(draw(problem, s, last) for s in shapes) for _ in range(count)]


def peer_times(
    problem: Problem, directions: Iterable[str], last: bool, fused: bool
) -> dict[str, float]:
    """PyTorch's time in each direction, with channels last or first, and with bias and ReLU."""
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = problem[
        "tf32"
    ]
    sets = draw_sets(problem, last)
    bias = draw(problem, problem["y"][:2], last)[0] if fused else None

    def call(direction: str, tensors: tuple[torch.Tensor, ...]) -> torch.Tensor:
        x, w, dy = tensors
        result = convolve(problem, direction, x, w, dy, bias)
        return result.relu_() if fused else result

    return {d: graph_us([partial(call, d, s) for s in sets]) for d in directions}


def compare_line(
    path: Path, records: list[Record], ceilings: Ceilings, arguments: argparse.Namespace
) -> Iterator[Row]:
    problem = records[0]["problem"]
    if problem["padding"] != problem["padding_after"]:
        raise RuntimeError("PyTorch cannot pad the two sides differently")
    same_layout = arguments.same_layout or arguments.change
    fused = arguments.change == BIAS_RELU
    layouts = [problem["channels_last"]] if same_layout else [True, False]
    directions = [record["direction"] for record in records]
    times = {last: peer_times(problem, directions, last, fused) for last in layouts}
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


def own_times(path: Path, arguments: argparse.Namespace) -> list[Record]:
    """What `tileconv bench` says of the problems in a file."""
    options = ["--device", "gpu", *(["--tf32"] if arguments.tf32 else [])]
    for name in ("bundle", "direction"):
        if value := getattr(arguments, name):
            options.append(f"--{name}={value}")
    change = CHANGES.get(arguments.change, Change())
    try:
        problems = change.apply(path.read_text(encoding="utf-8", errors="replace"))
    except OSError as error:
        raise SystemExit(f"cannot read {path}: {error}") from None
    with tempfile.TemporaryDirectory() as folder:
        changed = Path(folder, path.name)
        changed.write_text(problems, encoding="utf-8")
        command = ["bench", *options, *change.options, f"--problems={changed}"]
        return tileconv(arguments.tileconv or DEFAULT_TILECONV, command)


def measure(arguments: argparse.Namespace) -> tuple[list[Row], str, list[str]]:
    """Prints CSV as it goes. Returns the rows, a line on the hardware, and the failures."""
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU; install its CUDA or ROCm build")
    torch.backends.cudnn.benchmark = True
    ceilings = measure_ceilings()
    rows: list[Row] = []
    failures: list[str] = []
    output = csv.writer(sys.stdout, lineterminator="\n")
    output.writerow(HEADER)
    for path in arguments.files:
        torch.cuda.empty_cache()
        records = own_times(path, arguments)
        failures += [
            f"{path}:{r['line']}: {r['error']}" for r in records if not r["ok"]
        ]
        timed = (record for record in records if record["ok"] and record["time_us"] > 0)
        for line, group in groupby(timed, key=lambda record: record["line"]):
            try:
                new = list(compare_line(path, list(group), ceilings, arguments))
            except RuntimeError as error:
                failures.append(f"{path}:{line}: {error}")
                continue
            rows += new
            output.writerows(map(cell, astuple(row)) for row in new)
            sys.stdout.flush()

    hardware = (
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, "
        f"cuDNN {torch.backends.cudnn.version()}. The floor is the slower of "
        f"{ceilings.bytes_per_us / 1e6:.2f} TB/s and "
        f"{2 * ceilings.multiply_adds_per_us / 1e6:.0f} TFLOP/s, both measured in this run."
    )
    return rows, hardware, failures
