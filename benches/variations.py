"""Times each layer beside the same layer as a view, transposed, and ten times as large.

Prints a Markdown table of the ratios, and fails if any misses its target. It needs no PyTorch.
"""

import argparse
import math
import re
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from program import DEFAULT_TILECONV, Problem, Record, tileconv
from results import print_table

EXTENT_FLAGS = ["--in_d", "-H", "-W"]
OUTPUT_PAD_FLAGS = ["--trans_output_pad_d", "-Y", "-X"]


def changed(problem: Problem, flags: dict[str, object]) -> str:
    """Its command with other values for some flags. `None` drops a flag."""
    names = "|".join(flags)
    command = re.sub(rf" ({names}) \S+", "", problem["command"])
    return command + "".join(f" {f} {v}" for f, v in flags.items() if v is not None)


def as_view(problem: Problem) -> str:
    """x and y are each half of the channels of a channels-last tensor."""
    flags: dict[str, object] = {}
    for name, (_, channels, *extents) in (("in", problem["x"]), ("out", problem["y"])):
        outer, *spatial = (
            2 * channels * math.prod(extents[axis:]) for axis in range(len(extents) + 1)
        )
        flags[f"--{name}_layout"] = None
        flags[f"--{name}_strides"] = ",".join(map(str, [outer, 1, *spatial]))
    return changed(problem, flags)


def as_transposed(problem: Problem) -> str:
    """The forward pass that computes the same as the problem's backward-data."""
    x, w, y = problem["x"], problem["w"], problem["y"]
    flags: dict[str, object] = {"-m": "trans", "-F": 1, "-c": y[1], "-k": x[1]}
    for axis in range(2 - len(x), 0):
        padded = x[axis] + problem["padding"][axis] + problem["padding_after"][axis]
        travel = padded - 1 - (w[axis] - 1) * problem["dilation"][axis]
        flags[EXTENT_FLAGS[axis]] = y[axis]
        flags[OUTPUT_PAD_FLAGS[axis]] = travel % problem["stride"][axis]
    return changed(problem, flags)


def with_larger_batch(problem: Problem) -> str:
    return changed(problem, {"-n": 10 * problem["x"][0]})


def with_larger_image(problem: Problem) -> str:
    return changed(problem, {"-W": 10 * problem["x"][-1]})


@dataclass(frozen=True)
class Variation:
    name: str
    command: Callable[[Problem], str]
    most_ratio: float
    suits: Callable[[Record], bool] = lambda _: True


VARIATIONS = [
    Variation("a view", as_view, 1.1, lambda r: r["problem"]["channels_last"]),
    Variation(
        "transposed",
        as_transposed,
        1.03,  # the noise of a timing
        lambda r: r["direction"] == "bwd_data" and not r["problem"]["transposed"],
    ),
    Variation("ten times the batch", with_larger_batch, 11),
    Variation("ten times the image", with_larger_image, 11),
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="+", type=Path, help="files of MIOpenDriver commands"
    )
    parser.add_argument("--tileconv", type=Path, default=DEFAULT_TILECONV)
    parser.add_argument("--bundle", help="take the instances from this bundle")
    parser.add_argument("--device", default="gpu")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    options = [f"--device={arguments.device}"]
    options += [f"--bundle={arguments.bundle}"] if arguments.bundle else []

    def bench(path: Path) -> list[Record]:
        return tileconv(arguments.tileconv, ["bench", *options, f"--problems={path}"])

    def bench_commands(commands: Sequence[str]) -> list[Record]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "problems.txt")
            path.write_text("\n".join(commands), encoding="utf-8")
            return bench(path)

    records = [record for path in arguments.files for record in bench(path)]
    timed = [record for record in records if record["ok"] and record["time_us"] > 0]
    misses = sum(not record["ok"] for record in records)
    rows = []
    for variation in VARIATIONS:
        bases = list(filter(variation.suits, timed))
        commands = [variation.command(base["problem"]) for base in bases]
        others = bench_commands(commands) if commands else []
        ratios = {
            command: other["time_us"] / base["time_us"]
            for command, base, other in zip(commands, bases, others, strict=True)
            if other["ok"]
        }
        slow = {c: r for c, r in ratios.items() if r > variation.most_ratio}
        for command, ratio in slow.items():
            print(f"{variation.name}: {ratio:.2f} times for {command}", file=sys.stderr)
        misses += len(slow) + sum(not other["ok"] for other in others)
        if values := list(ratios.values()):
            figures = [statistics.geometric_mean(values), max(values)]
            target = [variation.most_ratio, len(slow)]
            rows.append([variation.name, len(values), *figures, *target])
    header = ["time over the layer's", "cases", "geometric mean", "most", "target"]
    print_table([*header, "above it"], rows)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
