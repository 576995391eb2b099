"""Timing `torch.compile(backend="tileconv")` beside stock `torch.compile`.

Each side of each model has a process. They compile at once, and take turns on the GPU.
"""

import multiprocessing
import os
import re
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, NamedTuple

import tileconv.torch
import torch
from whole_models import (
    Job,
    Step,
    distance,
    exact_output,
    is_close_enough,
    prepare,
    report,
    step_of,
    time_ms,
)

# Every process starts as a copy of one that has imported these.
PRELOADED = [
    "tileconv.torch",
    "timm",
    "torch._inductor.compile_fx",
    "torch._inductor.lowering",
]


class Side(NamedTuple):
    """What one process measured. Its arrays are NumPy's, which outlive it."""

    ms: float
    output: Any
    exact: Any
    """The output in true fp32, from the stock side alone."""
    stats: tileconv.torch.Stats


def print_kernels(title: str, step: Step, count: int) -> None:
    """Prints the kernels that take the most time in a step, summed by name."""
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CUDA]
    ) as profile:
        step()
        torch.cuda.synchronize()
    times, launches = Counter[str](), Counter[str]()
    events: Any = profile.events()
    for event in events:
        if event.device_type == torch.autograd.DeviceType.CUDA:
            # Inductor numbers its kernels.
            name = re.sub(r"^(triton.*)_\d+$", r"\1", event.name)
            times[name] += event.device_time
            launches[name] += 1
    lines = [f"{title}: {launches.total()} kernels, {times.total():.0f} us"]
    lines += [
        f"{us:9.0f} us {launches[name]:4}x {name[:110]}"
        for name, us in times.most_common(count)
    ]
    print("\n".join(lines), flush=True)


def time_side(job: Job, kernels: int) -> Side:
    """Compiles, waits for the GPU, and times."""
    (mode,), original = job.modes, prepare(job)
    with job.results.open("a") as results:
        step = step_of(job, mode, original, results)
        step()
        tileconv.torch.reset()
        step()
        stats = tileconv.torch.stats()
        ms, output = time_ms(step, mode)
        if kernels:
            print_kernels(f"{job.model} {job.name_of(mode)}", step, kernels)
        is_stock = job.unfused is None
        exact = (
            exact_output(job, mode, original, results).cpu().numpy()
            if is_stock
            else None
        )
        side = Side(ms, output.cpu().numpy(), exact, stats)
        del step, output
        torch.cuda.empty_cache()
    return side


def in_own_process(job: Job, kernels: int) -> Side:
    # Asking the driver whether there is a GPU would leave it unusable in the copies.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    start = time.perf_counter()
    with ProcessPoolExecutor(1, context) as process:
        side = process.submit(time_side, job, kernels).result()
        name, seconds = job.name_of(job.modes[0]), time.perf_counter() - start
        print(
            f"{job.model} {name}: {side.ms:.3f} ms, after {seconds:.0f} s",
            file=sys.stderr,
        )
    return side


def compare(job: Job, stock: Side, ours: Side) -> bool:
    """Appends the row of one variant of the backend, and says whether its output is right."""
    exact = torch.from_numpy(stock.exact)
    errors = [distance(torch.from_numpy(side.output), exact) for side in (stock, ours)]
    with job.results.open("a") as results:
        name = job.name_of(job.modes[0])
        report(results, job.model, name, [stock.ms, ours.ms], errors, ours.stats)
    if not is_close_enough(*errors):
        print(f"an output of {job.model} is too far from that of fp32", file=sys.stderr)
    return is_close_enough(*errors)


def time_sides(
    jobs: list[Job], variants: list[list[str]], at_once: int, kernels: int
) -> bool:
    """Times each job stock, and with the backend without the rules of each variant."""
    is_right = True
    with ThreadPoolExecutor(at_once) as pool:
        pairs: list[tuple[Job, Future[Side], Future[Side]]] = []
        for job in jobs:
            stock = pool.submit(in_own_process, job, kernels)
            for variant in (job._replace(unfused=rules) for rules in variants):
                pairs.append(
                    (variant, stock, pool.submit(in_own_process, variant, kernels))
                )
        for job, stock, ours in pairs:
            if error := stock.exception() or ours.exception():
                traceback.print_exception(error)
            is_right &= not error and compare(job, stock.result(), ours.result())
    return is_right
