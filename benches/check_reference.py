"""Checks tileconv's reference against PyTorch in float64, in each direction and mode.

`tileconv run` passes only if its result agrees with the reference, and this script passes only if
the same result agrees with PyTorch. Arguments that it does not know go to `tileconv run`.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from peer import DTYPES, convolve
from program import DEFAULT_TILECONV, Problem, tileconv
from safetensors.torch import load_file, save_file
from torch.nn import functional

ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "identity": torch.clone,
    "relu": functional.relu,
    "relu6": functional.relu6,
    "silu": functional.silu,
    "gelu": functional.gelu,
}
OUTPUTS = {"fwd": "y", "bwd_data": "dx", "bwd_weight": "dw"}


@dataclass(frozen=True)
class Mode:
    """A problem in all three directions. An activation brings a bias and a residual with it."""

    command: str
    alpha: float = 1.0
    beta: float = 0.0
    activation: str = "identity"

    def arguments(self) -> list[str]:
        fused = ["--bias", "--residual"] if self.activation != "identity" else []
        scalars = [f"--alpha={self.alpha}", f"--beta={self.beta}"]
        return [
            *scalars,
            *fused,
            f"--activation={self.activation}",
            *self.command.split(),
        ]


SIZES = "-n 2 -c 6 -k 9 -g 3 -H 7 -W 8 -y 3 -x 2"
LAST = "-I NHWC -f NHWC -O NHWC"
MODES = [
    Mode(f"conv {SIZES} -p 1 -q 2 -u 2 -v 1 -l 1 -j 3"),
    Mode(f"convfp16 {SIZES} -p 1 -q 1 -v 3 {LAST}"),
    Mode(f"convbfp16 {SIZES} -p 4 -l 2 -I NHWC"),
    Mode(
        f"conv {SIZES} --spatial_dim 3 --in_d 5 --fil_d 2 --pad_d 1 --conv_stride_d 2"
    ),
    Mode("conv -n 2 -c 4 -k 8 -g 4 --spatial_dim 1 -W 9 -x 4 -q 3 --pad_after_w 0"),
    Mode(f"conv {SIZES} -m trans -p 1 -u 2 -v 3 -j 2 -Y 1 -X 2"),
    Mode(f"conv {SIZES} --in_strides 500,70,9,1 --out_strides 999,2,150,20"),
    Mode(f"conv {SIZES} -p 1 {LAST}", alpha=0.75, beta=-1.5),
    Mode(f"conv {SIZES} -m trans -u 2", beta=2.0, activation="relu"),
    *(
        Mode(f"conv {SIZES}", alpha=2.0, activation=name)
        for name in list(ACTIVATIONS)[1:]
    ),
]


def draw_inputs(problem: Problem) -> dict[str, torch.Tensor]:
    x, w, y = problem["x"], problem["w"], problem["y"]
    shapes = {
        "x": x,
        "dx": x,
        "w": w,
        "dw": w,
        "y": y,
        "dy": y,
        "residual": y,
        "bias": y[1:2],
    }
    return {
        name: torch.randn(s).to(DTYPES[problem["dtype"]]) for name, s in shapes.items()
    }


def expect(
    mode: Mode, problem: Problem, direction: str, inputs: dict[str, torch.Tensor]
) -> torch.Tensor:
    t = {name: tensor.double() for name, tensor in inputs.items()}
    if problem["padding"] == problem["padding_after"]:
        result = convolve(problem, direction, t["x"], t["w"], t["dy"])
    else:
        sides = zip(
            problem["padding"][::-1], problem["padding_after"][::-1], strict=True
        )
        pads = [pad for pair in sides for pad in pair]
        unpadded: Problem = {**problem, "padding": [0] * len(problem["padding"])}
        result = convolve(
            unpadded, direction, functional.pad(t["x"], pads), t["w"], t["dy"]
        )
        if direction == "bwd_data":
            result = functional.pad(result, [-pad for pad in pads])
    result = mode.alpha * result + mode.beta * t[OUTPUTS[direction]]
    if direction == "fwd" and mode.activation != "identity":
        bias = t["bias"].reshape(-1, *[1] * len(problem["stride"]))
        result = ACTIVATIONS[mode.activation](result + bias + t["residual"])
    return result


def check(mode: Mode, program: Path, options: list[str], folder: Path) -> bool:
    problem = tileconv(program, ["explain", *options, *mode.arguments()])[0]["problem"]
    inputs = draw_inputs(problem)
    save_file(inputs, folder / "in")
    files = [f"--load={folder / 'in'}", f"--save={folder / 'out'}"]
    records = tileconv(program, ["run", *options, *files, *mode.arguments()])
    errors = [record["error"] for record in records if not record["ok"]]
    if not errors:
        results = load_file(folder / "out")
        # One last place of the type, and what a short fp32 sum of values near 1 loses.
        relative, absolute = torch.finfo(DTYPES[problem["dtype"]]).eps, 2e-5
        for direction, name in OUTPUTS.items():
            expected = expect(mode, problem, direction, inputs)
            if not torch.allclose(results[name].double(), expected, relative, absolute):
                errors.append(f"{name} differs from PyTorch")
    print("FAILED" if errors else "ok    ", *mode.arguments(), *errors, flush=True)
    return not errors


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tileconv", type=Path, default=DEFAULT_TILECONV, help="the command"
    )
    arguments, options = parser.parse_known_args()
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        passed = [
            check(mode, arguments.tileconv, options, Path(folder)) for mode in MODES
        ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
