"""Sixteen float32 lanes as a Numba value, and the ways to move them between memory and registers.

LLVM lowers the lanes to AVX-512, AVX2 or NEON. A *plane* is one such value: one quantity of 16 pixels or Gaussians.
Offsets count elements of a C-contiguous array, and nothing here checks bounds.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate
from numba.extending import lower_builtin, models, register_model

LANES = 16
FLOAT, INT = ir.FloatType(), ir.IntType(32)
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)
# No reassociation: the formulas' order of operations is chosen for precision.
FLAGS = ("contract", "nsz")

# Without AVX-512, a formula on whole planes runs out of registers, so it takes half of the lanes at a time.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
SLICE = FLOATS if "+avx512f" in _FEATURES else ir.VectorType(FLOAT, LANES // 2)


def _numba_type(name: str, vector: ir.VectorType) -> Any:
    kind = type(name, (types.Type,), {})
    model = {"__init__": lambda *arguments: models.PrimitiveModel.__init__(*arguments, vector)}
    register_model(kind)(type(f"{name}Model", (models.PrimitiveModel,), model))
    return kind(name.lower())


PLANE = _numba_type("Plane", FLOATS)
SUM = _numba_type("Sum", SLICE)  # a plane of which only the total matters, so that all slices can add to one


class Builtin:
    """A function for kernels that writes its own LLVM code in place of each call.

    `result(*argument_types)` gives its type, and `emit(context, builder, signature, arguments)` its value.
    """

    def __init__(self, name: str, result: Callable[..., Any], emit: Callable[..., Any]) -> None:
        self.__name__, self.result, self.emit = name, result, emit
        typer = {"key": self, "generic": lambda _, arguments, keywords: result(*arguments)(*arguments)}
        self._numba_type_ = types.Function(type(name, (AbstractTemplate,), typer))
        lower_builtin(self, types.VarArg(types.Any))(emit)

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"{self.__name__} can only be called from a kernel")

    def __reduce__(self) -> tuple[type, tuple[str]]:
        # Numba keys its disk cache on the pickle of a kernel's closure, so this has to be the same in every run.
        return str, (self.__name__,)


def shuffle(builder: Any, a: Any, b: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT, len(picks)), list(picks)))


def zipped(size: int, within: int, half: int) -> list[int]:
    """Picks that take runs of a size from two planes in turn, out of one half of each run of `within` lanes."""
    return [
        side + start + half * within // 2 + run + lane
        for start in range(0, LANES, within)
        for run in range(0, within // 2, size)
        for side in (0, LANES)
        for lane in range(size)
    ]


def broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.Constant(SLICE, ir.Undefined), scalar, INT(0))
    return shuffle(builder, first, first, [0] * SLICE.count)


def joined_slices(builder: Any, slices: Sequence[Any]) -> Any:
    return slices[0] if len(slices) == 1 else shuffle(builder, slices[0], slices[1], range(LANES))


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, lanes: int = 0) -> Any:
    element = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    vector = ir.VectorType(context.get_data_type(array_type.dtype), lanes) if lanes else None
    return builder.bitcast(element, vector.as_pointer()) if vector else element


def _plane_addresses(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> list[Any]:
    offset, stride = (context.cast(builder, arguments[k], signature.args[k], types.intp) for k in (1, 2))
    offsets = [builder.add(offset, builder.mul(stride, stride.type(k))) for k in range(count)]
    return [address(context, builder, signature.args[0], arguments[0], offset, LANES) for offset in offsets]


@cache
def scalar_reader(count: int) -> Builtin:
    """`read(array, offset)` gives a tuple of `count` neighbouring elements."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
        first = address(context, builder, signature.args[0], arguments[0], offset)
        return cgutils.pack_array(builder, [builder.load(builder.gep(first, [INT(k)])) for k in range(count)])

    return Builtin(f"read_{count}_scalars", lambda array, offset: types.UniTuple(array.dtype, count), emit)


@cache
def plane_reader(count: int) -> Builtin:
    """`read(array, offset, stride)` gives `count` planes, `stride` apart. Unsigned integers become floats."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        planes = [builder.load(at, align=1) for at in _plane_addresses(context, builder, signature, arguments, count)]
        return cgutils.pack_array(builder, [p if p.type == FLOATS else builder.uitofp(p, FLOATS) for p in planes])

    return Builtin(f"read_{count}_planes", lambda *_: types.UniTuple(PLANE, count), emit)


def _emit_write_planes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    planes = cgutils.unpack_tuple(builder, arguments[3])
    for plane, at in zip(planes, _plane_addresses(context, builder, signature, arguments, len(planes)), strict=True):
        whole = signature.args[0].dtype == types.int32
        builder.store(builder.fptosi(plane, INTS) if whole else plane, at, align=1)
    return context.get_dummy_value()


write_planes = Builtin("write_planes", lambda *_: types.none, _emit_write_planes)
"""`write_planes(array, offset, stride, planes)`, into float32 or, truncating, int32."""


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    offset, pointer = context.cast(builder, arguments[1], signature.args[1], types.intp), ir.IntType(8).as_pointer()
    at = builder.bitcast(address(context, builder, signature.args[0], arguments[0], offset), pointer)
    kind = ir.FunctionType(ir.VoidType(), [pointer, INT, INT, INT])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [at, INT(0), INT(3), INT(1)])
    return context.get_dummy_value()


prefetch = Builtin("prefetch", lambda *_: types.none, _emit_prefetch)
"""`prefetch(array, offset)` starts to bring an element's cache line in, and does not wait for it."""


def _emit_take_turn(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    one = ir.IntType(64)(1)
    return builder.atomic_rmw(
        "add", address(context, builder, signature.args[0], arguments[0], INT(0)), one, "monotonic"
    )


take_turn = Builtin("take_turn", lambda _: types.int64, _emit_take_turn)
"""`take_turn(counter)` adds 1 to an int64 array's first element and gives what it was. No two threads get the same."""


def _group_arguments(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, list[Any]]:
    """Restate (groups, number of a group's first row, ...) as (array, offset, stride, ...)."""
    table, first, *rest = arguments
    planes = builder.extract_value(context.make_array(signature.args[0])(context, builder, table).shape, 1)
    kinds = signature.args[0], types.intp, types.intp, *signature.args[2:]
    return signature.return_type(*kinds), [table, builder.mul(first, planes), planes.type(LANES), *rest]


@cache
def group_reader(count: int) -> Builtin:
    """Like `record_reader`, for rows that are already stored as [groups, planes, lanes]."""

    def emit(context: Any, builder: Any, *call: Any) -> Any:
        return plane_reader(count).emit(context, builder, *_group_arguments(context, builder, *call))

    return Builtin(f"read_group_{count}", lambda *_: types.UniTuple(PLANE, count), emit)


write_group = Builtin(
    "write_group",
    lambda *_: types.none,
    lambda context, builder, *call: _emit_write_planes(context, builder, *_group_arguments(context, builder, *call)),
)


@cache
def joined(*readers: Builtin) -> Builtin:
    """`read(arrays, ...)` gives a tuple of what each reader gives for its own array."""

    def kinds(arrays: Any, *rest: Any) -> list[Any]:
        return [reader.result(array, *rest) for reader, array in zip(readers, arrays, strict=True)]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        calls = zip(kinds(*signature.args), signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        found = [
            reader.emit(context, builder, kind(array_type, *signature.args[1:]), [array, *arguments[1:]])
            for reader, (kind, array_type, array) in zip(readers, calls, strict=True)
        ]
        return context.make_tuple(builder, signature.return_type, found)

    return Builtin("_".join(reader.__name__ for reader in readers), lambda *call: types.Tuple(kinds(*call)), emit)
