"""Calling the tileconv command."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

DEFAULT_TILECONV = Path(__file__).resolve().parent.parent / "target/release/tileconv"


class Problem(TypedDict):
    """A problem as tileconv has parsed it."""

    command: str
    dtype: str
    tf32: bool
    x: list[int]
    w: list[int]
    y: list[int]
    groups: int
    stride: list[int]
    dilation: list[int]
    padding: list[int]
    padding_after: list[int]
    output_padding: list[int]
    transposed: bool
    channels_last: bool
    bytes: int
    multiply_adds: float


class Record(TypedDict):
    """One line of tileconv's JSON output."""

    line: int
    ok: bool
    comment: NotRequired[str]
    direction: str
    instance: str
    problem: Problem
    time_us: float
    error: NotRequired[str]


def tileconv(program: Path, arguments: Sequence[str | Path]) -> list[Record]:
    """Runs a subcommand to its end. A problem that fails is a record that is not `ok`."""
    command = [program.absolute(), arguments[0], "--json", *arguments[1:]]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    records: list[Record] = [json.loads(line) for line in done.stdout.splitlines()]
    if done.returncode != 0 and all(record["ok"] for record in records):
        raise SystemExit(f"{program} stopped with status {done.returncode}")
    return records
