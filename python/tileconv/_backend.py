"""The entry point through which `torch.compile` finds the backend "tileconv".

It imports nothing until it is called: `tileconv.torch` may register the backend itself, and
PyTorch refuses a name that appears while it loads the entry point of that name.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any


def tileconv(
    graph: Any,
    inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compiles a graph with inductor, and fuses around its convolutions."""
    from .torch._compile import compile_graph

    return compile_graph(graph, inputs, mode, options or {})
