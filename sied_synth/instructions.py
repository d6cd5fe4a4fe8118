"""Processor instructions that numba has no word for, written in LLVM's own terms."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD, _SINGLE = ir.IntType(32), ir.FloatType()


def _fused_multiply_add(_context: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float32(types.float32, types.float32, types.float32), emit


def _reinterpret(_context: Any, value: Any) -> Any:
    """int32 as float32, or float32 as int32."""
    to_float = value == types.int32

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], _SINGLE if to_float else _WORD)

    return (types.float32 if to_float else types.int32)(value), emit


def _from_half(_context: Any, _bits: Any) -> Any:
    """A float16, given as int16, as float32. Both ways are exact for every finite value."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        if "+f16c" in context.codegen().magic_tuple()[2]:
            return builder.fpext(builder.bitcast(arguments[0], ir.HalfType()), _SINGLE)
        moved = builder.shl(builder.sext(arguments[0], _WORD), _WORD(13))
        small = builder.bitcast(builder.and_(moved, _WORD(-0x70002000)), _SINGLE)
        return builder.fmul(small, _SINGLE(2.0**112))

    return types.float32(types.int16), emit


def _prefetch(_context: Any, array: Any, _index: Any) -> Any:
    """Start to load an element into the cache. It is harmless past the array's end."""

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        given = [address, *map(_WORD, (0, 3, 1))]  # a read, to be kept, of data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, given)

    return types.void(array, types.int64), emit


def _mix(_context: Any, _start: Any, _step: Any, _salt: Any) -> Any:
    """32 random bits from `start + step` and a salt. numba would widen each product to 64 bits."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        start, step, salt = arguments
        h = builder.add(start, step)
        h = builder.add(builder.xor(h, builder.lshr(h, _WORD(16))), salt)
        for factor in (0x21F0AAAD, 0x735A2D97):
            h = builder.mul(h, _WORD(factor))
            h = builder.xor(h, builder.lshr(h, _WORD(15)))
        return h

    return types.int32(types.int32, types.int32, types.int32), emit


fma: Any = intrinsic(_fused_multiply_add)
from_half: Any = intrinsic(_from_half)
mix: Any = intrinsic(_mix)
prefetch: Any = intrinsic(_prefetch)
reinterpret: Any = intrinsic(_reinterpret)
