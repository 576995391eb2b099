from collections.abc import Callable, Sequence
from typing import Literal, final

from ._options import Options

VERSION: str

@final
class Array:
    def __new__(cls, name: str, capsule: object) -> Array: ...
    @property
    def channels_last(self) -> bool: ...

def output_shape(x: Array, w: Array, options: Options) -> list[int]: ...
def launch(
    direction: Literal["forward", "bwd_data", "bwd_weight"],
    tensors: Sequence[Array],
    bias: Array | None,
    options: Options,
    stream: int,
    allocate: Callable[[int], Array] | None,
) -> None: ...
def enable(
    extension: str,
    key_numbers: tuple[int, int],
    rocm: bool,
    device: str,
    all_layers: bool | None,
    check: bool | None,
) -> None: ...
def disable() -> None: ...
def stats() -> tuple[int, dict[str, int]]: ...
def problems() -> list[str]: ...
def reset() -> None: ...
def command(program: Sequence[str], arguments: Sequence[str]) -> int: ...
