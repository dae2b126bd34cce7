"""The figures that the paper reports.

Datta et al., Remote Sensing 2022, 14(19), 4853, doi:10.3390/rs14194853. published.csv
holds its Tables 8 to 19, by training share (Tables 8 to 16 are headed by the test share).
"""

import csv
from functools import cache
from importlib.resources import files
from typing import NamedTuple

CITATION = "Datta et al., Remote Sensing 2022, 14(19), 4853"
SCENES = {"indian_pines": "Indian Pines", "salinas": "Salinas", "pavia_university": "Pavia University"}

# Table 7: cascade levels by number of components.
LEVELS = {
    "Indian Pines": {20: 2, 40: 2, 50: 3, 60: 3},
    "Salinas": {20: 2, 40: 3, 50: 3, 60: 4},
    "Pavia University": {20: 2, 40: 3, 50: 4, 60: 4},
}


class Published(NamedTuple):
    """Accuracies are percentages. Times are from a laptop with a Core i7-11800H and an RTX 3050 Ti."""

    overall_accuracy: float
    average_accuracy: float
    tte_seconds: float


def published(scene: str, method: str, oversampler: str, train_size: float | None) -> Published | None:
    """The paper's figures on a random split with 60 components, if it has them."""
    return _table().get((scene, method, oversampler, str(train_size)))


@cache
def _table() -> dict[tuple[str, ...], Published]:
    _, *rows = csv.reader((files(__package__) / "published.csv").read_text(encoding="utf-8").splitlines())
    return {tuple(row[:4]): Published(*map(float, row[4:])) for row in rows}
