"""Runs the convolutions of an unchanged PyTorch model on tileconv's kernels.

import tileconv.torch
tileconv.torch.enable()
model = torch.compile(model, backend="tileconv")  # fuses around them too
"""

import contextlib
import functools
import importlib.metadata
import warnings
from collections.abc import Iterator
from typing import Any, Literal, TypedDict, cast

import torch

from .. import _backend, _native

__all__ = ["Stats", "disable", "enable", "enabled", "problems", "reset", "stats"]

Layers = Literal["faster", "all"]
_ALL_LAYERS = {None: None, "faster": False, "all": True}

# The arguments of the `enable` that is in force.
_current: tuple[str, Layers | None, bool | None] | None = None


class Stats(TypedDict):
    """Counts of convolutions. Each direction of a layer counts as one."""

    served: int
    declined: dict[str, int]


@functools.cache
def _spend_override_warning() -> None:
    """PyTorch warns of the first kernel that a process replaces.

    From a C function that goes straight to standard error. Here it can be ignored.
    """
    library = torch.library.Library("tileconv_warning", "FRAGMENT")
    library.define("replaced() -> ()")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(2):
            library.impl("replaced", lambda: None, "CPU", allow_override=True)


def enable(
    device: str = "gpu", *, layers: Layers | None = None, check: bool | None = None
) -> None:
    """Sends PyTorch's convolutions to tileconv, in all threads. It touches no GPU yet.

    Args:
        device: "gpu" for the tensors of every GPU. "host" or "host:ARCH" runs CPU tensors on
            the emulator instead, which is only for tests.
        layers: "faster" leaves to PyTorch the kinds of layer on which it wins, or may. "all"
            serves them too. The default is "faster" on GPUs, and "all" on the emulator.
        check: whether to compare each instance with the reference at its first use. The default
            does so on the GPU architectures that tileconv has never been run on.
    """
    global _current
    if layers not in _ALL_LAYERS:
        raise ValueError(f'layers is {layers!r}; use "faster" or "all"')
    _spend_override_warning()
    rocm = torch.version.hip is not None
    keys = int(torch._C.DispatchKey.CPU), int(torch._C.DispatchKey.CUDA)
    _native.enable(
        torch._C.__file__, keys, rocm, str(device), _ALL_LAYERS[layers], check
    )
    _current = device, layers, check


def disable() -> None:
    """Sends convolutions to PyTorch's own kernels again. Captured CUDA graphs keep working."""
    global _current
    _native.disable()
    _current = None


@contextlib.contextmanager
def enabled(
    device: str = "gpu", *, layers: Layers | None = None, check: bool | None = None
) -> Iterator[None]:
    """Calls `enable` for a `with` block, and then restores what was in force before."""
    before = _current
    enable(device, layers=layers, check=check)
    try:
        yield
    finally:
        if before is None:
            disable()
        else:
            enable(before[0], layers=before[1], check=before[2])


def stats() -> Stats:
    """How many convolutions tileconv served, and how many it left to PyTorch for each reason."""
    served, declined = _native.stats()
    return {"served": served, "declined": declined}


def problems() -> list[str]:
    """The distinct problems seen, in order, as lines for `tileconv subset` and `tileconv tune`."""
    return _native.problems()


def reset() -> None:
    """Starts `stats` and `problems` afresh."""
    _native.reset()


def _served_device_type() -> str:
    """PyTorch's name for the devices whose tensors the backend of `torch.compile` serves."""
    on_host = _current is not None and str(_current[0]).lower().startswith("host")
    return "cpu" if on_host else "cuda"


def _register_backend() -> None:
    """Names the backend to PyTorch where no installed entry point does. That takes a second."""
    if not importlib.metadata.entry_points(
        group="torch_dynamo_backends", name="tileconv"
    ):
        from torch._dynamo import register_backend

        register_backend(cast(Any, _backend.tileconv), "tileconv")


_register_backend()
