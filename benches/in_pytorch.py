"""Times PyTorch with and without tileconv: whole models, one call, and audio of changing length.

    python benches/in_pytorch.py models --modes 'train,compiled,nhwc,bf16,large,graph'
    python benches/in_pytorch.py backend --modes 'nhwc,bf16,large,graph' --kernels 10
    python benches/in_pytorch.py calls audio

`models` times `enable()`, and `backend` times `torch.compile(backend="tileconv")` beside stock
`torch.compile`. Stock PyTorch is timed before tileconv has registered anything in its process.
It needs a GPU, the package `tileconv`, timm and transformers.
"""

import argparse
import csv
import itertools
import multiprocessing
import os
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from compile_backend import time_sides
from eager_calls import time_audio, time_calls
from whole_models import CHOICES, Job, Mode, time_job

MODELS = Path(__file__).with_name("models.txt")


def modes_of(pattern: str) -> list[Mode]:
    """The modes that have every word of a pattern. What it leaves out takes both values."""
    words = set(pattern.split(","))
    if unknown := words - set(itertools.chain(*CHOICES)):
        raise argparse.ArgumentTypeError(f"{unknown} is not among {CHOICES}")
    chosen = [[word for word in pair if word in words] or pair for pair in CHOICES]
    return [Mode(*values) for values in itertools.product(*chosen)]


def jobs_of(options: argparse.Namespace, modes: list[Mode]) -> list[Job]:
    """One for all of a model's eager modes, and one for each compiled mode."""
    eager = [mode for mode in modes if mode.compiler == "eager"]
    groups = [[mode] for mode in modes if mode not in eager]
    lines = [
        line.split() for line in options.models.read_text().splitlines() if line.strip()
    ]
    return [
        Job(name, int(batch), int(size), group, options.autotune, options.csv)
        for group in ([eager] if eager else []) + groups
        for name, batch, size in lines
    ]


def succeeds(work: Callable[[], None]) -> bool:
    """Runs `work` in a fresh process."""
    process = multiprocessing.get_context("spawn").Process(target=work)
    process.start()
    process.join()
    return process.exitcode == 0


def time_models(options: argparse.Namespace) -> bool:
    modes = list(dict.fromkeys(itertools.chain(*options.modes)))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
    outcomes: list[bool] = []
    # Without a graph the CPU's speed counts, so those modes wait until the others have compiled.
    for launch in CHOICES[-1]:
        jobs = jobs_of(options, [mode for mode in modes if mode.launch == launch])
        with ThreadPoolExecutor(options.jobs) as pool:
            outcomes += pool.map(succeeds, [partial(time_job, job) for job in jobs])
    print_table(options.csv)
    return all(outcomes)


def time_backend(options: argparse.Namespace) -> bool:
    modes = [
        m
        for m in dict.fromkeys(itertools.chain(*options.modes))
        if m.compiler == "compiled"
    ]
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
    variants: list[list[str]] = [[], *(rules.split(",") for rules in options.unfused)]
    outcomes = [
        time_sides(
            jobs_of(options, [m for m in modes if m.launch == launch]),
            variants,
            options.jobs,
            options.kernels,
        )
        for launch in CHOICES[-1]
    ]
    print_table(options.csv)
    return all(outcomes)


def print_table(path: Path) -> None:
    """The speedups of a results file, in Markdown. A later row replaces an earlier one."""
    speedups: dict[str, dict[str, float]] = defaultdict(dict)
    with path.open() as file:
        for model, mode, stock_ms, ours_ms, *_ in csv.reader(file):
            speedups[mode][model] = float(stock_ms) / float(ours_ms)
    models = sorted({model for row in speedups.values() for model in row})
    print("| mode |", " | ".join(models), "| geometric mean |")
    print("| --- " * (len(models) + 2) + "|")
    for mode, row in sorted(speedups.items()):
        cells = [f"{row[model]:.2f}" if model in row else "" for model in models]
        print(
            f"| {mode} |",
            " | ".join(cells),
            f"| {statistics.geometric_mean(row.values()):.2f} |",
        )


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    add("parts", nargs="+", choices=["models", "backend", "calls", "audio"])
    add(
        "--models",
        type=Path,
        default=MODELS,
        help="lines of a timm model, batch and image size",
    )
    add(
        "--modes",
        type=modes_of,
        nargs="+",
        default=[modes_of("graph")],
        help=f"words between commas, from {CHOICES}; a pair that is left out takes both values",
    )
    add(
        "--no-autotune",
        dest="autotune",
        action="store_false",
        help="no `cudnn.benchmark`",
    )
    add(
        "--jobs",
        type=int,
        default=os.cpu_count(),
        help="processes that compile at once",
    )
    add(
        "--unfused",
        nargs="+",
        default=[],
        metavar="RULES",
        help="time the backend without these rules too; commas join those that go together",
    )
    add(
        "--kernels",
        type=int,
        default=0,
        metavar="N",
        help="with `backend`, print the N heaviest kernels of each step",
    )
    add(
        "--csv",
        type=Path,
        default=Path("models.csv"),
        help="where to append the models' times",
    )
    options = parser.parse_args()
    parts: dict[str, Callable[[], bool]] = {
        "models": partial(time_models, options),
        "backend": partial(time_backend, options),
        "calls": partial(succeeds, time_calls),
        "audio": partial(succeeds, time_audio),
    }
    outcomes = [parts[name]() for name in options.parts]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
