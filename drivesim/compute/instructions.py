"""The LLVM code for each NumPy operation that formulas may use, on a slice of the lanes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from drivesim.compute.simd import FLAGS, INT, LANES, SLICE

_INTS = ir.VectorType(INT, SLICE.count)
_MANTISSA_BITS = 23


def _intrinsic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        kind = ir.FunctionType(SLICE, [SLICE])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{SLICE.count}f32")
        return builder.call(function, [x], fastmath=FLAGS)

    return emit


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, *operands: getattr(builder, name)(*operands, flags=FLAGS)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


def _polynomial(builder: Any, x: Any, *coefficients: float) -> Any:
    total = SLICE(coefficients[0])
    for coefficient in coefficients[1:]:
        total = builder.fadd(builder.fmul(total, x, flags=FLAGS), SLICE(coefficient), flags=FLAGS)
    return total


def _exp2(builder: Any, x: Any) -> Any:
    """Good to 3e-6 between -125 and 125, and meaningless outside. Exact at whole numbers."""
    rounder = SLICE(1.5 * 2**_MANTISSA_BITS)  # adding it leaves the nearest whole number in the lowest bits
    rounded = builder.fadd(x, rounder, flags=FLAGS)
    fraction = builder.fsub(x, builder.fsub(rounded, rounder, flags=FLAGS), flags=FLAGS)
    power = _polynomial(builder, fraction, 0.00958285, 0.05590643, 0.24024099, 0.69312420, 1.0)
    exponent = builder.shl(builder.bitcast(rounded, _INTS), _INTS(_MANTISSA_BITS))
    return builder.bitcast(builder.add(builder.bitcast(power, _INTS), exponent), SLICE)


def _ldexp(builder: Any, x: Any, whole: Any) -> Any:
    """For an x that is not 0, and results that a float can hold."""
    exponent = builder.shl(builder.fptosi(whole, _INTS), _INTS(_MANTISSA_BITS))
    return builder.bitcast(builder.add(builder.bitcast(x, _INTS), exponent), SLICE)


def _log2(builder: Any, x: Any) -> Any:
    """For positive x, by the series of artanh on a mantissa between sqrt(1/2) and sqrt(2)."""
    bits = builder.bitcast(x, _INTS)
    root_half = int(np.float32(math.sqrt(0.5)).view(np.int32))
    exponent = builder.ashr(builder.sub(bits, _INTS(root_half)), _INTS(_MANTISSA_BITS))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, _INTS(_MANTISSA_BITS))), SLICE)
    below, above = (builder.fadd(mantissa, SLICE(one), flags=FLAGS) for one in (-1.0, 1.0))
    ratio = builder.fdiv(below, above, flags=FLAGS)
    series = _polynomial(builder, builder.fmul(ratio, ratio, flags=FLAGS), *(2 / math.log(2) / k for k in (7, 5, 3, 1)))
    return builder.fadd(builder.fmul(series, ratio, flags=FLAGS), builder.sitofp(exponent, SLICE), flags=FLAGS)


def lane_bits(builder: Any, condition: Any) -> Any:
    return builder.zext(builder.bitcast(condition, ir.IntType(LANES)), ir.IntType(64))


CONDITIONS: dict[Any, Callable[..., Any]] = {
    np.less: _comparison("<"),
    np.less_equal: _comparison("<="),
    np.greater: _comparison(">"),
    np.greater_equal: _comparison(">="),
    np.bitwise_and: lambda builder, a, b: builder.and_(a, b),
    np.bitwise_or: lambda builder, a, b: builder.or_(a, b),
}
EMITTERS: dict[Any, Callable[..., Any]] = CONDITIONS | {
    np.add: _arithmetic("fadd"),
    np.subtract: _arithmetic("fsub"),
    np.multiply: _arithmetic("fmul"),
    np.square: lambda builder, x: builder.fmul(x, x, flags=FLAGS),
    np.divide: _arithmetic("fdiv"),
    np.negative: _arithmetic("fneg"),
    np.positive: lambda builder, x: x,
    np.absolute: _intrinsic("fabs"),
    np.sqrt: _intrinsic("sqrt"),
    np.floor: _intrinsic("floor"),
    np.ceil: _intrinsic("ceil"),
    np.exp2: _exp2,
    np.ldexp: _ldexp,
    np.log2: _log2,
    # As on x86, a NaN on the left gives the right operand.
    np.minimum: lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b),
    np.maximum: lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b),
    np.where: lambda builder, condition, a, b: builder.select(condition, a, b),
}
