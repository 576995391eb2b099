"""Timing a step of a timm model, stock and with tileconv."""

import copy
import csv
import fcntl
import functools
import itertools
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO, cast

import tileconv.torch
import torch

CHOICES = [
    ("train", "infer"),
    ("eager", "compiled"),
    ("nhwc", "nchw"),
    ("bf16", "fp32"),
    ("large", "one"),
    ("graph", "plain"),
]
# A side is timed for at least this many steps, and this many seconds.
FEWEST_STEPS, SECONDS = 3, 0.06
# An output may be twice as far from that of true fp32 as the stock one, and one rounding to bf16
# more. No fixed distance would do: an untrained ConvMixer turns bf16's rounding into 0.7.
ROUNDING = 2**-8
# timm starts the last scale of a residual branch at zero, which would hide its errors.
BRANCH_SCALE = 0.1

Step = Callable[[], torch.Tensor]


class Mode(NamedTuple):
    """One word of each pair of CHOICES."""

    task: str
    compiler: str
    layout: str
    dtype: str
    batch: str
    launch: str


class Job(NamedTuple):
    """The work of one process."""

    model: str
    batch: int
    size: int
    modes: list[Mode]
    autotune: bool
    results: Path
    unfused: list[str] | None = None
    """For the backend "tileconv", the rules that are switched off; none for inductor."""

    def name_of(self, mode: Mode) -> str:
        """What the table calls a mode."""
        words = [*mode, "autotuned" if self.autotune else "heuristic"]
        if self.unfused is not None:
            words += ["backend", *(f"-{rule}" for rule in self.unfused)]
        return " ".join(words)


def wait_for_gpu(results: TextIO) -> None:
    """Processes take turns on the GPU. A turn lasts until the file is closed."""
    fcntl.flock(results, fcntl.LOCK_EX)


def compiled(
    model: torch.nn.Module, mode: Mode, results: TextIO, unfused: list[str] | None
) -> Any:
    """Compiles beside other processes, and takes its turn before the first run.

    The backend is inductor, which freezes for inference; or, given the rules that are to stay
    `unfused`, tileconv's.
    """
    compiler: Any = torch._dynamo.lookup_backend("inductor")
    if unfused is not None:
        ours: Any = torch._dynamo.lookup_backend("tileconv")
        compiler = functools.partial(ours, options={"unfused": unfused})

    def backend(
        graph: torch.fx.GraphModule, inputs: list[torch.Tensor]
    ) -> Callable[..., Any]:
        function = cast(Callable[..., Any], compiler(graph, inputs))
        wait_for_gpu(results)
        return function

    torch._inductor.config.freezing = mode.task == "infer" and unfused is None
    torch._functorch.config.force_non_lazy_backward_lowering = True
    return torch.compile(model, backend=backend, fullgraph=True, dynamic=False)


def model_of(job: Job) -> torch.nn.Module:
    """The same model in every process. Its residual branches do not start at zero."""
    import timm

    torch.manual_seed(0)
    model: torch.nn.Module = timm.create_model(job.model)
    for name, parameter in model.named_parameters():
        if name.endswith(("weight", "gamma")) and parameter.abs().max() < 1e-4:
            torch.nn.init.constant_(parameter, BRANCH_SCALE)
    return model


def step_of(job: Job, mode: Mode, original: torch.nn.Module, results: TextIO) -> Step:
    """Forward and backward under autocast, or forward alone with the weights converted."""
    training, bf16 = mode.task == "train", mode.dtype == "bf16"
    layout = torch.channels_last if mode.layout == "nhwc" else torch.contiguous_format
    place: dict[str, Any] = {
        "device": "cuda",
        "dtype": torch.bfloat16 if bf16 and not training else torch.float32,
        "memory_format": layout,
    }
    model = copy.deepcopy(original).to(**place).train(training)
    batch = job.batch if mode.batch == "large" else 1
    torch.manual_seed(0)
    images = torch.randn(batch, 3, job.size, job.size, device="cuda").to(**place)
    labels = torch.randint(1000, (batch,), device="cuda")
    forward: Any = model
    if mode.compiler == "compiled":
        forward = compiled(model, mode, results, job.unfused)

    def train() -> torch.Tensor:
        model.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=bf16, cache_enabled=False):
            scores: torch.Tensor = forward(images)
            loss: Any = torch.nn.functional.cross_entropy(scores, labels)
        loss.backward()
        return scores.detach()

    def infer() -> torch.Tensor:
        with torch.no_grad():
            scores: torch.Tensor = forward(images)
        return scores

    return train if training else infer


def time_ms(step: Step, mode: Mode) -> tuple[float, torch.Tensor]:
    """The median time of a step, and its output. A graph is timed by the GPU's own clock."""
    output = step().float()
    run: Callable[[], object] = step
    if mode.launch == "graph":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            step()
        run = graph.replay
    times: list[float] = []
    while len(times) <= FEWEST_STEPS or sum(times[1:]) < 1e3 * SECONDS:
        times += replay_ms(run) if mode.launch == "graph" else [wall_ms(run)]
    return statistics.median(times[1:]), output


def replay_ms(replay: Callable[[], object]) -> list[float]:
    """The times of a few replays that are queued together, so that a busy CPU delays none."""
    event: Any = torch.cuda.Event
    events = [event(enable_timing=True) for _ in range(FEWEST_STEPS + 2)]
    for end in events:
        replay()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in itertools.pairwise(events)]


def wall_ms(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start)


def exact_output(
    job: Job, mode: Mode, original: torch.nn.Module, results: TextIO
) -> torch.Tensor:
    """What stock PyTorch gives in true fp32."""
    flags: Any = torch.backends.cudnn.flags
    with flags(enabled=True, benchmark=False, allow_tf32=False):
        plain = mode._replace(compiler="eager", dtype="fp32")
        return step_of(job, plain, original, results)()


def distance(output: torch.Tensor, exact: torch.Tensor) -> float:
    return float((output - exact).norm() / exact.norm().clamp(min=1e-30))


def is_close_enough(stock_error: float, our_error: float) -> bool:
    return our_error <= 2 * stock_error + ROUNDING


def report(
    results: TextIO,
    model: str,
    mode: str,
    times: Sequence[float],
    errors: Sequence[float],
    stats: object,
) -> None:
    """Appends a row with the times and the errors of stock PyTorch and of tileconv."""
    figures = [f"{ms:.3f}" for ms in times] + [f"{error:.1e}" for error in errors]
    for file in (results, sys.stderr):
        csv.writer(file).writerow([model, mode, *figures, stats])
        file.flush()


def prepare(job: Job) -> torch.nn.Module:
    """Sets up this process, and gives the job's model."""
    torch.backends.cudnn.benchmark = job.autotune
    torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    return model_of(job)


def time_job(job: Job) -> None:
    """Appends a row for each mode: both sides' times and errors, and tileconv's counts."""
    original = prepare(job)
    results = job.results.open("a")
    if job.modes[0].compiler == "eager":
        wait_for_gpu(results)
    steps = {mode: step_of(job, mode, original, results) for mode in job.modes}
    stock = {mode: time_ms(step, mode) for mode, step in steps.items()}
    tasks = {(mode.task, mode.batch): mode for mode in job.modes}
    exact = {
        task: exact_output(job, mode, original, results) for task, mode in tasks.items()
    }
    tileconv.torch.enable()
    is_right = True
    for mode, step in steps.items():
        tileconv.torch.reset()
        times, outputs = zip(stock[mode], time_ms(step, mode), strict=True)
        errors = [distance(output, exact[mode.task, mode.batch]) for output in outputs]
        is_right &= is_close_enough(*errors)
        name = job.name_of(mode)
        report(results, job.model, name, times, errors, tileconv.torch.stats())
    torch.cuda.empty_cache()
    results.close()
    if not is_right:
        raise SystemExit(f"an output of {job.model} is too far from that of fp32")
