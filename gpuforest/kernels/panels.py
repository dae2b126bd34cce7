"""A few rows times a matrix, inside compiled code, where the result can be used while it is in the cache.

The matrix is stored in panels of a few columns, whose sums stay in registers. Each sum adds its terms in
order, so a row's result does not depend on the rows beside it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpuforest.kernels.lanes import aligned_zeros, intrinsic, repeated

ROWS = 4
# For float64, and for int16, whose terms go in pairs: those in a step, the sums in a register, the registers.
_SHAPES = {"float64": (1, 4, 2), "int16": (2, 8, 2)}
_INDEX = ir.IntType(32)


def in_panels(matrix: np.ndarray) -> np.ndarray:
    """A float64 or int16 matrix as (panels, steps, columns, terms), filled up with zeros."""
    terms, lanes, registers = _SHAPES[matrix.dtype.name]
    whole = np.pad(matrix, ((0, -len(matrix) % terms), (0, -matrix.shape[1] % (lanes * registers))))
    panels = whole.reshape(len(whole) // terms, terms, -1, lanes * registers).transpose(2, 0, 3, 1)
    aligned = aligned_zeros(panels.size, matrix.dtype.type).reshape(panels.shape)
    aligned[:] = panels
    return aligned


def room_for(panels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that `multiply` takes, and its sums. Those of int16 are int32."""
    n_panels, n_steps, n_columns, terms = panels.shape
    rows = aligned_zeros(ROWS * n_steps * terms, panels.dtype.type)
    sums = aligned_zeros(ROWS * n_panels * n_columns, np.float64 if terms == 1 else np.int32)
    return rows.reshape(ROWS, -1), sums.reshape(ROWS, -1)


def _add_term(builder: Any, total: Any, weights: Any, value: Any) -> Any:
    kind = ir.FunctionType(total.type, [total.type] * 3)
    fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{total.type.count}f64")
    return builder.call(fused, [weights, value, total])


def _add_pair(builder: Any, total: Any, weights: Any, value: Any) -> Any:
    """Spelled as LLVM recognises the one instruction that does it."""
    count = total.type.count
    halves, wide = ir.VectorType(ir.IntType(16), 2 * count), ir.VectorType(_INDEX, 2 * count)
    both = builder.mul(*(builder.sext(builder.bitcast(each, halves), wide) for each in (weights, value)))
    even, odd = (
        builder.shuffle_vector(both, both, ir.VectorType(_INDEX, count)(list(range(k, 2 * count, 2))))
        for k in range(2)
    )
    return builder.add(total, builder.add(even, odd))


@intrinsic
def multiply(typing: Any, rows: Any, panels: Any, sums: Any) -> Any:
    """`sums[:] = rows @ matrix`, for arrays from `room_for` and `in_panels`."""
    terms, lanes, registers = _SHAPES[panels.dtype.name]
    item, add = (ir.DoubleType(), _add_term) if terms == 1 else (_INDEX, _add_pair)
    vector = ir.VectorType(item, lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        arrays = [
            context.make_array(k)(context, builder, a) for k, a in zip(signature.args, args, strict=True)
        ]
        n_panels, n_steps, *_ = cgutils.unpack_tuple(builder, arrays[1].shape)

        def place(
            which: int, kind: Any, outer: Any, size: Any, inner: Any, k: int = 0, count: int = 1
        ) -> Any:
            """Item k of the `count` at [outer, inner] of an array whose rows have this size."""
            outer = size.type(outer) if isinstance(outer, int) else outer
            at = builder.mul(builder.add(builder.mul(outer, size), inner), size.type(count))
            start = builder.bitcast(arrays[which].data, kind.as_pointer())
            return builder.gep(start, [builder.add(at, at.type(k))], source_etype=kind)

        totals = {(r, k): cgutils.alloca_once(builder, vector) for r in range(ROWS) for k in range(registers)}
        with cgutils.for_range(builder, n_panels) as panel:
            for total in totals.values():
                builder.store(vector(None), total)
            with cgutils.for_range(builder, n_steps) as step:
                weights = [
                    builder.load(
                        place(1, vector, panel.index, n_steps, step.index, k, registers), align=1, typ=vector
                    )
                    for k in range(registers)
                ]
                for row in range(ROWS):
                    value = builder.load(place(0, item, row, n_steps, step.index), align=1, typ=item)
                    value = repeated(builder, value, lanes)
                    for k, own in enumerate(weights):
                        builder.store(add(builder, builder.load(totals[row, k]), own, value), totals[row, k])
            for (row, k), total in totals.items():
                builder.store(
                    builder.load(total), place(2, vector, row, n_panels, panel.index, k, registers), align=1
                )

    return types.none(rows, panels, sums), emit
