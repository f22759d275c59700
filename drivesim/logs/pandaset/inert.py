"""A pickle's content as plain data. Nothing is imported and nothing is called: a call is only written down."""

import pickletools
from dataclasses import dataclass
from typing import Any

from drivesim.logs.reading import limited

_MAX_STEPS = 1_000_000
_EXPECTED = ("numpy.", "pandas.", "pyarrow.", "builtins.slice", "builtins.bytearray")
_LITERALS = ("BININT", "LONG1", "BINFLOAT", "BINUNICODE", "SHORT_BIN", "BINBYTES", "BYTEARRAY")
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


@dataclass(eq=False, repr=False)
class Call:
    """What unpickling would have called, and the state that it would then have set."""

    name: str  # without its module
    arguments: tuple[Any, ...] | None = None  # None for the function or class itself
    state: Any = None


def _named(module: object, name: object) -> Call:
    if not isinstance(module, str) or not isinstance(name, str):
        raise ValueError("is a damaged pickle")
    if not (whole := f"{module}.{name}").startswith(_EXPECTED):
        raise ValueError(f"asks to run {whole[:80]!r}, which is no part of a table; nothing in it was run")
    return Call(name)


def _set_items(target: dict[str, Any], items: list[Any]) -> None:
    if not all(isinstance(key, str) for key in items[::2]):  # hashing a nest of tuples could take for ever
        raise ValueError("holds a key that is not text")
    target.update(zip(items[::2], items[1::2], strict=True))


def parse_pickle(content: bytes) -> Any:
    """Protocols 3 to 5, as far as tables use them. A damaged one raises ValueError, LookupError or the like."""
    stack: list[Any] = []
    outer: list[list[Any]] = []
    memo: dict[Any, Any] = {}
    for step, (code, argument, _) in enumerate(pickletools.genops(content)):
        limited(step, _MAX_STEPS, "instructions")
        name, items = code.name, []
        if name in ("TUPLE", "APPENDS", "SETITEMS"):
            items, stack = stack, outer.pop()
        elif name in ("TUPLE1", "TUPLE2", "TUPLE3", "APPEND", "SETITEM"):
            items = [stack.pop() for _ in range({"APPEND": 1, "SETITEM": 2}.get(name) or int(name[-1]))][::-1]

        if name.startswith(_LITERALS) or name in _CONSTANTS:
            stack.append(_CONSTANTS.get(name, argument))
        elif name in ("EMPTY_LIST", "EMPTY_DICT"):
            stack.append([] if name == "EMPTY_LIST" else {})
        elif name == "MARK":
            outer.append(stack)
            stack = []
        elif name.startswith("TUPLE"):
            stack.append(tuple(items))
        elif name.startswith("APPEND"):
            stack[-1].extend(items)
        elif name.startswith("SETITEM"):
            _set_items(stack[-1], items)
        elif name.endswith(("PUT", "MEMOIZE")):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name.endswith("GET"):
            stack.append(memo[argument])
        elif name == "GLOBAL":
            stack.append(_named(*str(argument).split(" ", 1)))
        elif name == "STACK_GLOBAL":
            stack[-2:] = [_named(*stack[-2:])]
        elif name in ("REDUCE", "NEWOBJ"):
            stack[-2:] = [Call(stack[-2].name, stack[-1])]
        elif name == "BUILD":
            stack[-1].state = stack.pop()  # the right side comes first
        elif name not in ("PROTO", "FRAME", "READONLY_BUFFER", "STOP"):
            raise ValueError(f"uses the pickle instruction {name}, which no table needs; nothing in it was run")
    return stack.pop()
