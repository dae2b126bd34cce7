"""Checks of single parameters, for estimators and functions alike."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np


def integer_seed(random_state: Any) -> int:
    """A seed below 2³¹ from None, an integer, a RandomState or a Generator."""
    from sklearn.utils import check_random_state  # over a second, which mapping a file does without

    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(1 << 31))
    if not (random_state is None or isinstance(random_state, np.random.RandomState)):
        check_integer("random_state", random_state, 0, 2**32 - 1)
    return int(check_random_state(random_state).randint(1 << 31, dtype=np.int64))


def check_integer(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}")
    if int(value) > most:
        raise ValueError(f"{name} may be at most {most:,}, got {value:,}")
    return int(value)


def check_share(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise ValueError(f"{name} must be a number above 0 and at most 1, got {value!r}")
    return float(value)


def check_option(name: str, value: Any, options: tuple[Any, ...]) -> Any:
    if not (value is None or np.isscalar(value)) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def check_sizes(name: str, value: Any, most: int) -> tuple[int, ...]:
    """Window sizes, from one integer or a sequence of them."""
    return tuple(check_integer(name, size, most=most) for size in np.atleast_1d(np.asarray(value, object)))


def seeded_copy(estimator: Any, seed: int, device: str | None) -> Any:
    """An unfitted copy that takes `seed`, and `device` if one is given, wherever the user left them open."""
    from sklearn.base import clone

    changes: dict[str, Any] = {}
    for name, value in estimator.get_params().items():
        last = name.rpartition("__")[2]
        if last == "random_state" and value is None:
            changes[name] = seed
        elif last == "device" and value == "auto" and device:
            changes[name] = device
    return clone(estimator).set_params(**changes)
