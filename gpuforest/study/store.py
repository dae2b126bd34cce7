"""Finished runs on disk, each under a digest of all that could change it."""

import inspect
import json
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pickle import PicklingError
from typing import Any
from uuid import uuid4
from zipfile import BadZipFile

import joblib
import numpy as np

from gpuforest.io.atomic import atomic_output


@dataclass(frozen=True, eq=False)
class Outcome:
    """What is kept of a run."""

    facts: dict[str, Any]  # times, levels and the device used
    predicted: np.ndarray  # the map at the test pixels
    thumbnail: np.ndarray


def digest(*things: Any) -> str:
    """A name for these settings, arrays and estimators. What cannot be pickled never gets one name twice."""
    try:
        return str(joblib.hash([things, [_code_of(thing) for thing in things]], hash_name="sha1"))
    except (PicklingError, AttributeError, TypeError):
        return uuid4().hex


def save(folder: Path, name: str, outcome: Outcome) -> None:
    with atomic_output(folder / f"{name}.npz") as draft:
        facts = json.dumps(outcome.facts)
        np.savez_compressed(draft, facts=facts, predicted=outcome.predicted, thumbnail=outcome.thumbnail)


def load(folder: Path, name: str) -> Outcome | None:
    """The saved run, or None if it is absent or damaged and so has to be run."""
    with (
        suppress(OSError, ValueError, KeyError, EOFError, BadZipFile),
        (folder / f"{name}.npz").open("rb") as file,
        np.load(file) as saved,
    ):
        return Outcome(json.loads(saved["facts"].item()), saved["predicted"], saved["thumbnail"])
    return None


def _code_of(estimator: Any) -> list[str]:
    """A pickle holds only the names of classes and functions, and would miss an edit or an upgrade."""
    if not hasattr(estimator, "get_params"):
        return []
    parts = [estimator, *estimator.get_params().values()]
    code: list[Any] = [part if inspect.isfunction(part) else type(part) for part in parts]
    return [_release_or_source(c) for c in code if inspect.isfunction(c) or hasattr(c, "get_params")]


@cache
def _release_or_source(code: Any) -> str:
    package = sys.modules.get(code.__module__.partition(".")[0])
    if release := getattr(package, "__version__", None):
        return str(release)
    try:
        return inspect.getsource(code)
    except OSError:  # typed at a prompt: known only for as long as this object lives
        return uuid4().hex
