"""What ContextForest finds out from held-out labels: its blend and its accuracy."""

import numpy as np

from gpuforest.context.blend import Blend
from gpuforest.context.blend_fitting import HeldOut, choose_blend
from gpuforest.context.design import Design
from gpuforest.estimators.holdouts import Estimates, Holdouts
from gpuforest.runtime.batches import in_large_batches
from gpuforest.runtime.device import Array, Device, to_host
from gpuforest.runtime.progress import Advance
from gpuforest.validation.holdout import Holdout
from gpuforest.validation.splits import Fold

_N_TREES = 40
_MOST_SCORES = 1 << 17  # in the fit of the blend


def validate(
    design: Design,
    table: Array,
    holdouts: Holdouts,
    n_classes: int,
    context: float | None,
    partial: float,
    seed: int,
    device: Device,
    advance: Advance,
) -> tuple[Blend, Estimates]:
    """The blend that held-out pixels favour, and its accuracy on them."""

    def opinions(fold: Fold) -> list[tuple[np.ndarray, np.ndarray]]:
        train, test = device.put(fold)
        model = design.fit(
            table[train],
            holdouts.codes[fold.train],
            n_classes,
            _N_TREES,
            choose_blend(None, None, partial, None),
            seed,
            device,
        )

        def of(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            shares, distances = to_host(model.opinions(table[test[rows]], device.alone))
            return holdouts.with_whole_priors(np.array(shares), fold), np.asarray(distances)

        advance()
        return in_large_batches(of, len(test), model.bytes_per_row(n_classes), device)

    def hold_out(holdout: Holdout) -> HeldOut:
        shares, distances = zip(*(part for fold in holdout.folds for part in opinions(fold)), strict=True)
        codes, sizes = holdouts.codes[holdout.tested], np.bincount(holdout.clusters)
        evidence = np.full(len(codes), len(sizes) / len(codes))
        return HeldOut(np.concatenate(shares, axis=1), np.concatenate(distances), codes, evidence)

    held = {each.held_out: hold_out(each) for each in (holdouts.near, holdouts.far) if each is not None}
    blocks, fields = (
        None if each is None else _sampled(held[each.held_out]) for each in (holdouts.near, holdouts.far)
    )
    blend = choose_blend(blocks, fields, partial, context)
    return blend, holdouts.estimates(
        lambda each: blend.probabilities(held[each.held_out].opinions).argmax(axis=1), device
    )


def _sampled(held: HeldOut) -> HeldOut:
    step = -(-held.shares[0].size // max(_MOST_SCORES, 500 * held.shares.shape[2]))
    return HeldOut(
        held.shares[:, ::step], held.distances[::step], held.codes[::step], step * held.evidence[::step]
    )
