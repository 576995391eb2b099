"""Times what each epilogue costs over the plain convolution, and fails if a target is missed.

A cost is the fused time, divided by the plain time plus the time to copy the bytes of the
epilogue's own tensors. Each layer is timed in both layouts, as `compare.py` times it. cuDNN's fused
convolution stands beside the epilogues that PyTorch can ask it for.
"""

import argparse
import math
import statistics
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from changes import CHANGES, Change
from peer import DTYPES
from program import DEFAULT_TILECONV, Problem, Record, tileconv
from timing import draw, draw_sets, graph_us, measure_ceilings

# The most that an epilogue may cost as a geometric mean. On any one layer, an epilogue with tensors
# of its own may cost as much, and one without them MOST_ON_A_LAYER.
MOST_ON_AVERAGE, MOST_ON_A_LAYER = 1.10, 1.25
LAYOUTS = {"as written": Change(), "channels-first": CHANGES["channels-first"]}
ACTIVATIONS = [
    "relu",
    "relu6",
    "leaky_relu",
    "hardswish",
    "sigmoid",
    "silu",
    "gelu",
    "gelu_tanh",
]


@dataclass(frozen=True)
class Epilogue:
    options: str
    # The tensors like y that it reads or writes, besides y.
    tensors: int = 0
    in_cudnn: bool = False


EPILOGUES = {
    "bias relu": Epilogue("--bias --activation=relu", in_cudnn=True),
    **{
        f"scale bias {name}": Epilogue(f"--scale --bias --activation={name}")
        for name in ACTIVATIONS
    },
    "bias residual relu": Epilogue(
        "--bias --residual --activation=relu", tensors=1, in_cudnn=True
    ),
    "bias silu residual": Epilogue(
        "--bias --activation=silu --residual-after", tensors=1
    ),
    "bias pre-activation gelu": Epilogue(
        "--bias --pre-activation --activation=gelu", tensors=1
    ),
}


def cudnn_us(problem: Problem, epilogue: Epilogue) -> float | None:
    """The time of cuDNN's convolution with bias, perhaps a residual, and ReLU, if it has one."""
    if not epilogue.in_cudnn or problem["padding"] != problem["padding_after"]:
        return None
    last = problem["channels_last"]
    bias = draw(problem, problem["y"][:2], last)[0]
    geometry = [dict(problem)[k] for k in ("stride", "padding", "dilation", "groups")]

    def call(x: torch.Tensor, w: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        aten = torch.ops.aten
        result: torch.Tensor = (
            aten.cudnn_convolution_add_relu(x, w, z, 1, bias, *geometry)
            if epilogue.tensors
            else aten.cudnn_convolution_relu(x, w, bias, *geometry)
        )
        return result

    try:
        return graph_us([partial(call, *each) for each in draw_sets(problem, last)])
    except RuntimeError as error:
        print(f"cuDNN refuses {problem['command']}: {error}", file=sys.stderr)
        return None


def bench(problems: str, options: str, arguments: argparse.Namespace) -> list[Record]:
    """The checked time of each problem's forward direction."""
    command = ["bench", "--device=gpu", "--direction=fwd", *options.split()]
    if arguments.bundle:
        command.append(f"--bundle={arguments.bundle}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "problems.txt")
        path.write_text(problems, encoding="utf-8")
        records = tileconv(arguments.tileconv, [*command, f"--problems={path}"])
    for record in records:
        if not record["ok"]:
            raise SystemExit(f"line {record['line']} {options}: {record['error']}")
    return records


def report(problems: str, copy_speed: float, arguments: argparse.Namespace) -> int:
    """Prints a table with a row for each epilogue, and returns how many rows miss their targets."""
    plain = bench(problems, "", arguments)
    print("| line |", *(f"{r['line']} |" for r in plain), "mean | worst | target |")
    print("|" + " --- |" * (len(plain) + 4))
    print("| plain, us |", *(f"{r['time_us']:.1f} |" for r in plain), "| | |")
    missed = 0
    for name, epilogue in EPILOGUES.items():
        fused = bench(problems, epilogue.options, arguments)
        costs = []
        for base, record in zip(plain, fused, strict=True):
            problem = record["problem"]
            y_bytes = math.prod(problem["y"]) * DTYPES[problem["dtype"]].itemsize
            copy_us = epilogue.tensors * y_bytes / copy_speed
            costs.append(record["time_us"] / (base["time_us"] + copy_us))
        mean, worst = statistics.geometric_mean(costs), max(costs)
        most = MOST_ON_AVERAGE if epilogue.tensors else MOST_ON_A_LAYER
        is_met = mean <= MOST_ON_AVERAGE and worst <= most
        missed += not is_met
        cells = (f"{cost:.2f} |" for cost in [*costs, mean, worst])
        print(f"| {name} |", *cells, "met |" if is_met else "missed |", flush=True)
        if epilogue.in_cudnn:
            times = ((cudnn_us(r["problem"], epilogue), r["time_us"]) for r in fused)
            cells = (f"{peer / own:.2f} |" if peer else "|" for peer, own in times)
            print("| cuDNN's time over ours |", *cells, "| | |", flush=True)
            torch.cuda.empty_cache()
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        default=Path(__file__).with_suffix(".txt"),
        help="a file of MIOpenDriver commands [benches/epilogues.txt]",
    )
    parser.add_argument(
        "--tileconv", type=Path, default=DEFAULT_TILECONV, help="the command"
    )
    parser.add_argument("--bundle", help="take the instances from this bundle")
    arguments = parser.parse_args()
    try:
        problems = arguments.file.read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        raise SystemExit(f"cannot read {arguments.file}: {error}") from None
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch finds no GPU; install its CUDA build")
    torch.backends.cudnn.benchmark = True
    copy_speed = measure_ceilings().bytes_per_us
    print(
        f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN "
        f"{torch.backends.cudnn.version()}. A copy moves {copy_speed / 1e6:.2f} TB/s."
    )
    missed = 0
    for name, layout in LAYOUTS.items():
        print(f"\nLayout {name}:\n")
        missed += report(layout.apply(problems), copy_speed, arguments)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
