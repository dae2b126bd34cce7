"""`gpuforest predict`: from a model file and cubes to maps."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpuforest.cli import options
from gpuforest.runtime.text import listing, printable

if TYPE_CHECKING:
    from gpuforest.estimators.scene_mapper import SceneMapper
    from gpuforest.mapping.novel import NovelGround
    from gpuforest.scene import Legend


@click.command("predict")
@click.argument("model_file", metavar="MODEL")
@options.cube
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE | FOLDER/",
    help="The map: .tif, .img (ENVI), .png, .npy or .gpkg (polygons). In a folder, each CUBE gets STEM.tif.",
)
@click.option(
    "--probabilities", metavar="FILE | FOLDER/", help="Also write a band of probabilities for each class."
)
@click.option("--novelty", metavar="FILE | FOLDER/", help="Also write each pixel's distance from the labels.")
@click.option("--reject-novel", is_flag=True, help="Give novel pixels a class of their own.")
@click.option(
    "--mask", metavar="FILE", help="Map only inside these polygons, or where this raster is above 0."
)
@click.option(
    "--min-area",
    metavar="SIZE",
    help="Merge smaller patches into a neighbour: pixels, or as in 0.5ha or 900m2.",
)
@click.option("--legend", is_flag=True, help="With -o MAP.png, draw a picture that has a key to the classes.")
@options.device
@options.memory_limit
@options.scheduler
@click.option(
    "--no-check-scale", is_flag=True, help="Map even a scene whose spectra are unlike those of training."
)
def command(
    model_file: str,
    cube: list[str],
    output: str,
    device: str,
    memory_limit: str | None,
    no_check_scale: bool,
    legend: bool,
    **settings: Any,
) -> None:
    """Map a CUBE (one file, or one per band) with a MODEL from `gpuforest train`.

    With -o FOLDER/, each CUBE is a scene of its own.
    """
    settings["check_scale"] = not no_check_scale
    layers = {name: settings[name] for name in ("probabilities", "novelty") if settings[name] is not None}
    for name, path in layers.items():
        if _is_folder(path) != _is_folder(output):
            raise ValueError(f"-o and --{name} must both be files, or both be folders that end in /")
    if legend and Path(output).suffix.lower() != ".png":
        raise ValueError(f"--legend draws a picture, so -o must end in .png, got {output}")
    with _uncollected():
        from gpuforest.estimators.persistence import load_to_map
        from gpuforest.io.atomic import check_outputs
        from gpuforest.mapping.one_scene import MapJob, files_written
        from gpuforest.mapping.tiles import mapper_for

        if not _is_folder(output):
            check_outputs(files_written(output, *layers.values()), [model_file])
        model = load_to_map(model_file, device)
    model.memory_limit, model.verbose = memory_limit, True
    if _is_folder(output):
        _map_each(model, cube, output, spare=(model_file,), **settings)
    else:
        try:
            with mapper_for(model, settings.pop("scheduler")) as mapper:
                job = MapJob(mapper, cube, output, **settings)
                counts = job.write()
        except ValueError as error:
            if len(cube) > 1 and "bands" in str(error):
                raise ValueError(f"{error}; if each file is a scene of its own, give -o FOLDER/") from error
            raise
        if legend:
            _draw_with_key(output)
        click.echo(
            "\n".join(
                [
                    _mapped(counts, settings["mask"]),
                    *_count_table(job.novel.legend, counts),
                    *_novel_share(job.novel),
                ]
            )
        )
        click.echo(f"Wrote {' and '.join([output, *layers.values()])}")


@contextmanager
def _uncollected() -> Iterator[None]:
    """Keep the garbage collector away from what imports make, until the command ends and then at exit.

    Looking through those objects again and again takes a quarter of a small scene's time, and frees none.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if collecting:
            gc.enable()
        click.get_current_context().call_on_close(gc.unfreeze)
        atexit.register(gc.freeze)


def _draw_with_key(path: str) -> None:
    """Replace a PNG map by a figure of it, which its side file no longer describes."""
    from gpuforest.io.atomic import atomic_output
    from gpuforest.io.scenes import read_map
    from gpuforest.io.writers import output_files
    from gpuforest.report.pages import map_with_key

    picture = map_with_key(read_map(path))
    with atomic_output(path, stale=output_files(path)[1:]) as draft:
        draft.write_bytes(picture)


def _is_folder(path: str) -> bool:
    """A map's name has an extension, so one without is a folder too."""
    return path.endswith(("/", os.sep)) or not Path(path).suffix or Path(path).expanduser().is_dir()


def _map_each(model: "SceneMapper", cubes: list[str], folder: str, **settings: Any) -> None:
    from collections import Counter

    from gpuforest.mapping.many_scenes import map_each

    totals, written, failed = Counter[int](), 0, []
    for cube, output, counts, error, novel in map_each(model, cubes, folder, **settings):
        if counts is None or novel is None:
            failed.append(cube)
            click.echo(printable(f"Skipped {cube}: {error}"), err=True)
        else:
            written += 1
            totals.update(counts)
            click.echo(printable(f"Wrote {output}: {_mapped(counts, settings['mask'])}"))
            for line in _novel_share(novel):
                click.echo(f"  {line}")
            legend = novel.legend
    if written:
        click.echo("\n".join([f"In all, {_mapped(totals, settings['mask'])}", *_count_table(legend, totals)]))
    if failed:
        raise ValueError(f"{len(failed)} of {written + len(failed)} cubes were not mapped: {listing(failed)}")


def _mapped(counts: dict[int, int], mask: str | None) -> str:
    blank = "have no data" if mask is None else "lie outside the mask or have no data"
    mapped = f"{sum(counts.values()) - counts[0]:,} pixels mapped"
    return f"{mapped}, and {counts[0]:,} {blank}" if counts[0] else mapped


def _novel_share(novel: "NovelGround") -> list[str]:
    if (share := novel.share()) is None:
        return []
    part = (
        f"{share:.1%} of the mapped pixels are" if novel.is_mapped else f"About {share:.0%} of the scene is"
    )
    return [f"{part} unlike any training label" + ("" if novel.is_mapped else ": --novelty shows where")]


def _count_table(legend: "Legend", counts: dict[int, int]) -> list[str]:
    from gpuforest.io.scenes import count_table

    return count_table(legend, [counts[value] for value in legend.ids])
