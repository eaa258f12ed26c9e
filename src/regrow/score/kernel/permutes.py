"""Looking up the leaves of a small tree in registers, eight rows to an instruction. Only AVX-512 can."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from regrow.score.kernel.masks import BLOCK, intrinsic

MOST_SLOTS = 64
"""That many values are read, however few the tree has."""

_LANES = 8
_TABLE = 2 * _LANES  # what one instruction chooses from
_DOUBLES, _INDEXES, _BYTES = (
    ir.VectorType(kind, _LANES) for kind in (ir.DoubleType(), ir.IntType(64), ir.IntType(8))
)


def _is_supported(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2].split(",")


@intrinsic
def most_permuted_leaves(_: Any) -> Any:
    """0 where the CPU lacks the instruction."""
    return types.int64(), lambda context, *_: ir.IntType(64)(MOST_SLOTS if _is_supported(context) else 0)


@intrinsic
def add_permuted(_: Any, values: Any, leaves: Any, codes: Any, totals: Any) -> Any:
    """For a whole block: totals[i] += values[codes[i]]."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, leaves, codes, totals = args
        for slots in (_TABLE, 2 * _TABLE, MOST_SLOTS) if _is_supported(context) else ():
            least = slots // 2 if slots > _TABLE else 0
            above, within = (
                builder.icmp_signed(test, leaves, leaves.type(end))
                for test, end in ((">", least), ("<=", slots))
            )
            with builder.if_then(builder.and_(above, within)):
                _add(builder, values, slots, codes, totals)
        return context.get_dummy_value()

    return types.void(values, types.int64, codes, totals), generate


def _add(builder: Any, values: Any, slots: int, codes: Any, totals: Any) -> None:
    number = ir.IntType(64)

    def vector_at(pointer: Any, kind: Any, position: Any) -> Any:
        return builder.gep(builder.bitcast(pointer, kind.as_pointer()), [position])

    signature = ir.FunctionType(_DOUBLES, [_DOUBLES, _INDEXES, _DOUBLES])
    permute = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.avx512.vpermi2var.pd.512")
    table = [
        builder.load(vector_at(values, _DOUBLES, number(part)), align=8) for part in range(slots // _LANES)
    ]
    with cgutils.for_range(builder, number(BLOCK // _LANES)) as loop:
        indexes = builder.zext(builder.load(vector_at(codes, _BYTES, loop.index), align=8), _INDEXES)
        # The low four bits choose within a pair of registers, and each higher bit between two such choices.
        found = [
            builder.call(permute, [low, indexes, high])
            for low, high in zip(table[::2], table[1::2], strict=True)
        ]
        bit = _TABLE
        while len(found) > 1:
            is_set = builder.icmp_unsigned(
                "!=", builder.and_(indexes, _INDEXES([bit] * _LANES)), _INDEXES(None)
            )
            found = [
                builder.select(is_set, high, low) for low, high in zip(found[::2], found[1::2], strict=True)
            ]
            bit *= 2
        total = vector_at(totals, _DOUBLES, loop.index)
        builder.store(builder.fadd(builder.load(total, align=8), found[0]), total, align=8)
