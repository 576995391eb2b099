"""The fusions, each of which can be switched off to measure what it gains."""

import enum
from collections.abc import Iterable


class Rule(enum.Flag):
    """docs/guide/pytorch.md says what each one does."""

    AFFINE = enum.auto()
    ACTIVATION = enum.auto()
    POST_AFFINE = enum.auto()
    RESIDUAL = enum.auto()
    PADDING = enum.auto()
    POOLING = enum.auto()
    LINEAR = enum.auto()
    STATISTICS = enum.auto()
    PRE_ACTIVATION = enum.auto()
    DERIVATIVE = enum.auto()
    BIAS_GRADIENT = enum.auto()
    FP32_GRADIENT = enum.auto()
    BATCHING = enum.auto()


def rules_without(names: Iterable[str]) -> Rule:
    """All rules but those named."""
    known = {name.lower(): rule for name, rule in Rule.__members__.items()}
    rules = ~Rule(0)
    for name in [names] if isinstance(names, str) else names:
        if name not in known:
            raise ValueError(f"unfused has {name!r}; use any of {', '.join(known)}")
        rules &= ~known[name]
    return rules
