"""Draws the pictures outside the tutorial. Maps come from real runs, and times from the docs' tables.

python -m tools.pictures
"""

import io
import re
import warnings
from pathlib import Path

from matplotlib import pyplot
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from PIL import Image

import gpuforest as gf
from tools.pages import DOCS, PICTURES

_CPU_VERSION = "0.2.0"  # that measured the table "Fitting" in performance.md
_GPU, _CPU, _PEER = "#1b6b34", "#7fbf7b", "#9a9aa0"
_SIDES = ListedColormap(["white", "#2b6cc4", "#e8a02c"])  # unlabelled, training and test pixels


def save_small(figure: Figure, path: Path) -> None:
    """A palette of 256 colours makes the file about a third of the size."""
    drawn = io.BytesIO()
    figure.savefig(drawn, dpi=100, bbox_inches="tight")
    pyplot.close(figure)
    Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def cube_and_map(scene: gf.Scene, model: gf.ContextForest) -> Figure:
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
    gf.plot.false_color(scene, ax=left)
    gf.plot.class_map(model.predict(scene), ax=right)
    left.set_title("Indian Pines, 200 bands", fontsize=10)
    right.set_title("Its map, from 10% of the labels", fontsize=10)
    return figure


def splits(scene: gf.Scene) -> Figure:
    warnings.simplefilter("ignore", gf.splits.OneSidedClassWarning)
    made = {
        "random_split": gf.splits.random_split(scene.labels, 0.5, random_state=0),
        "block_split, buffer=4": gf.splits.block_split(scene.labels, 0.5, buffer=4, random_state=0),
        "field_split": gf.splits.field_split(scene.labels, 0.5, random_state=0),
    }
    figure, axes = pyplot.subplots(1, 3, figsize=(9, 3.2), layout="constrained")
    for ax, (name, (train, test)) in zip(axes, made.items(), strict=True):
        ax.imshow((train > 0) + 2 * (test > 0), cmap=_SIDES, interpolation="nearest")
        ax.set(xticks=[], yticks=[])
        ax.set_title(name, fontsize=10)
    return figure


def recorded(page: str, heading: str, row: str) -> dict[str, str]:
    """The first row that begins so under a page's heading, by the names of its table's columns."""
    section = (DOCS / page).read_text("utf-8").split(f"# {heading}\n")[1]
    rows = [re.split(r" *\| *", line)[1:-1] for line in section.splitlines() if line.startswith("|")]
    return dict(zip(rows[0], next(cells for cells in rows if cells[0].startswith(row)), strict=True))


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def times() -> Figure:
    forest = recorded("gpu.md", "Times", "Random forest")
    paper = recorded("gpu.md", "Times", "The paper's method, the size of Salinas")
    pines = recorded("performance.md", "Fitting", "Indian Pines")
    scikit_learn = _number(re.findall(r"scikit-learn: ([\d.]+)", forest["Work"])[0])
    panels = {
        f"Random forest fit, Indian Pines, 500 trees\n2 AMD EPYC cores, version {_CPU_VERSION}": [
            ("gpuforest, CPU", _number(pines["gpuforest"]) / 1000, _CPU),
            *((peer, _number(pines[peer]) / 1000, _PEER) for peer in ("oneDAL", "scikit-learn", "YDF")),
        ],
        "Random forest fit, 464,809 × 54, synthetic\nH100 and 16 Xeon cores, version 0.1.0": [
            ("gpuforest, GPU", _number(forest["H100, 0.1.0"]), _GPU),
            ("gpuforest, CPU", _number(forest["The 16 cores, 0.1.0"]), _CPU),
            ("scikit-learn", scikit_learn, _PEER),
        ],
        "The paper's method, Salinas-sized, synthetic\nH100 and 16 Xeon cores, version 0.1.0": [
            ("gpuforest, GPU", _number(paper["H100, 0.1.0"]), _GPU),
            ("gpuforest, CPU", _number(paper["The 16 cores, 0.1.0"]), _CPU),
        ],
    }
    figure, axes = pyplot.subplots(1, 3, figsize=(11, 2.3), layout="constrained")
    for ax, (title, bars) in zip(axes, panels.items(), strict=True):
        names, seconds, colors = zip(*bars, strict=True)
        ax.bar_label(ax.barh(names, seconds, color=colors), [f"{s:.3g} s" for s in seconds], padding=3)
        ax.set(xticks=[], xlim=(0, 1.3 * max(seconds)), ylim=(3.6, -0.6))
        ax.set_title(title, fontsize=9, loc="right")
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    figure.supxlabel("Shorter is better, and each panel has its own scale.", fontsize=9)
    return figure


def main() -> None:
    scene = gf.datasets.load_indian_pines()
    train, _ = gf.splits.random_split(scene.labels, 0.1, random_state=0)
    model = gf.ContextForest(device="cpu", random_state=0).fit(scene, train)
    save_small(cube_and_map(scene, model), PICTURES / "cube_and_map.png")
    save_small(gf.plot.band_importances(model), PICTURES / "band_importances.png")
    save_small(splits(scene), PICTURES / "splits.png")
    save_small(times(), PICTURES / "times.png")


if __name__ == "__main__":
    main()
