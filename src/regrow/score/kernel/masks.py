"""A numba type for a mask: one bit for each row of a block, held in vector registers.

This is plain LLVM IR with no instruction of any one CPU. A mask becomes one register with AVX-512,
two with AVX2, and four with SSE2 or NEON.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

BLOCK = 512  # rows
WORDS = BLOCK // 64
MASK_BYTES = BLOCK // 8

intrinsic: Any = extending.intrinsic  # its type stubs count the typing context as an argument

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, WORDS)


class _MaskType(types.Type):
    pass


_MASK = _MaskType("regrow.Mask")
register_model(_MaskType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def aligned_bytes(size: int) -> np.ndarray:
    """Uninitialised memory that starts on a cache line, as `load` and `store` need."""
    memory = np.empty(size + MASK_BYTES, np.uint8)
    start = -memory.ctypes.data % MASK_BYTES
    return memory[start : start + size]


def _repeated(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), count)(None))


@intrinsic
def start_of(_: Any, array: Any) -> Any:
    """A pointer to an array's first item. Indexing a pointer skips numba's handling of negative indexes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def advance(_: Any, pointer: Any, items: Any) -> Any:
    return pointer(pointer, types.int64), lambda context, builder, signature, args: builder.gep(
        args[0], args[1:]
    )


@intrinsic
def cast(_: Any, pointer: Any, item: Any) -> Any:
    """The same address, as a pointer to items of another type, such as `np.float64`."""
    result = types.CPointer(item.instance_type)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(pointer, item), generate


@intrinsic
def load(_: Any, pointer: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), _VECTOR.as_pointer())
        return builder.load(address, align=MASK_BYTES)

    return _MASK(pointer, types.int64), generate


@intrinsic
def store(_: Any, pointer: Any, offset: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(builder.gep(args[0], [args[1]]), _VECTOR.as_pointer())
        builder.store(args[2], address, align=MASK_BYTES)

    return types.void(pointer, types.int64, _MASK), generate


@intrinsic
def repeat(_: Any, word: Any) -> Any:
    """The mask whose every 64 bits are `word`."""
    return _MASK(types.int64), lambda context, builder, signature, args: _repeated(builder, args[0], WORDS)


@intrinsic
def exceeding(_: Any, values: Any, limit: Any) -> Any:
    """One bit for each of 32 values: set if it is above `limit`, or NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.load(
            builder.bitcast(args[0], ir.VectorType(ir.DoubleType(), 32).as_pointer()), align=8
        )
        return builder.bitcast(
            builder.fcmp_unordered(">", vector, _repeated(builder, args[1], 32)), ir.IntType(32)
        )

    return types.uint32(values, types.float64), generate


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """A hint that never faults, whatever the address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, number = builder.bitcast(args[0], ir.IntType(8).as_pointer()), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, number(0), number(2), number(1)])  # to read, into L2, as data

    return types.void(pointer), generate


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda context: lambda a, b: _MASK if a == b == _MASK else None)
    lower_builtin(operation, _MASK, _MASK)(
        lambda context, builder, signature, args: getattr(builder, instruction)(*args)
    )


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
_define(operator.lshift, "shl")
_define(operator.rshift, "lshr")
