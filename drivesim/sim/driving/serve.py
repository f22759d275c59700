"""Serve a driving policy to `drivesim drive`, from any Python 3.8 or later that has NumPy.

    python serve.py my_agent.py --port 5555
    drivesim drive town.scene --agent tcp://127.0.0.1:5555

This file stands alone, so that it can be copied. A message is a length (uint32, little-endian), that many bytes of
JSON, and then the bytes of each array that the JSON announces as {"$array": [dtype, shape]}, in order.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import json
import math
import os
import socket
import struct
import sys
import traceback
from pathlib import Path
from typing import Any

import numpy as np

PROTOCOL = 1
MAX_JSON_BYTES, MAX_ARRAY_BYTES = 2**20, 2**30  # in one message
WISHES = ("sensors", "resolution", "actions", "step_s")  # attributes by which an agent says what it wants
_DTYPES = ("bool", "uint8", "uint16", "int32", "int64", "float32", "float64")
_LENGTH = struct.Struct("<I")


def send(stream: Any, message: dict[str, Any]) -> None:
    arrays = []

    def announce(value: Any) -> Any:
        array = np.asarray(value)
        if array.dtype.name not in _DTYPES:
            raise TypeError(f"a message cannot hold a {type(value).__name__} of {array.dtype.name}")
        if not array.ndim:
            return array.item()
        arrays.append(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
        return {"$array": [array.dtype.name, array.shape]}

    text = json.dumps(message, default=announce).encode()
    unsent = memoryview(b"".join([_LENGTH.pack(len(text)), text, *arrays]))
    while unsent:
        unsent = unsent[stream.write(unsent) :]


def receive(stream: Any, max_array_bytes: int = MAX_ARRAY_BYTES) -> dict[str, Any]:
    """Raises EOFError if the other side has gone, and ValueError if it breaks the protocol."""

    def array(table: dict[str, Any]) -> Any:
        nonlocal max_array_bytes
        if "$array" not in table:
            return table
        dtype, shape = table["$array"]
        if dtype not in _DTYPES or not all(isinstance(side, int) and side >= 0 for side in shape):
            raise ValueError(f"an array needs whole sides and a dtype of {', '.join(_DTYPES)}")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if (max_array_bytes := max_array_bytes - size) < 0:
            raise ValueError(f"an array of {size:,} bytes is too large")
        return np.frombuffer(_read(stream, size), np.dtype(dtype).newbyteorder("<")).reshape(shape)

    (length,) = _LENGTH.unpack(_read(stream, _LENGTH.size))
    if length > MAX_JSON_BYTES:
        raise ValueError(f"{length:,} bytes of JSON are announced, but {MAX_JSON_BYTES:,} are the most")
    try:
        message = json.loads(_read(stream, length), object_hook=array)
    except (TypeError, RecursionError) as error:
        raise ValueError(f"a message is malformed: {error}") from None
    if not isinstance(message, dict):
        raise ValueError("a message must be a JSON object")
    return message


def _read(stream: Any, size: int) -> bytearray:
    data, done = bytearray(size), 0
    while done < size:
        if not (count := stream.readinto(memoryview(data)[done:])):
            raise EOFError
        done += count
    return data


def load(spec: str) -> Any:
    """FILE.py, or FILE.py:NAME for another name than `Agent`. A class is called with no arguments."""
    file, name = (spec, "Agent") if spec.lower().endswith(".py") else spec.rsplit(":", 1)
    sys.path.insert(0, str(Path(file).resolve().parent))
    found: Any = importlib.util.spec_from_file_location("_agent", file)
    module = sys.modules["_agent"] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    agent = getattr(module, name, None)
    agent = agent() if isinstance(agent, type) else agent
    if not callable(agent):
        raise TypeError(f"it needs a function, or a class with __call__, named {name}")
    return agent


def described(error: BaseException) -> str:
    lines = [line for line in traceback.extract_tb(error.__traceback__) if line.filename != __file__]
    lines = [line for line in lines if not line.filename.startswith(("<", sys.prefix, sys.base_prefix))]
    return f"{type(error).__name__}: {error}" + (f" ({lines[-1].filename}, line {lines[-1].lineno})" if lines else "")


def converse(agent: Any, reader: Any, writer: Any) -> None:
    """Answer one simulator until it leaves."""
    send(writer, {"protocol": PROTOCOL, **{key: getattr(agent, key, None) for key in WISHES}})
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = receive(reader)
            reply: dict[str, Any] = {}
            try:
                if "observation" in request:
                    if hasattr(agent, "navigate"):
                        agent.navigate(request["command"])
                    reply["action"] = np.asarray(agent(request["observation"]), float)
                elif hasattr(agent, "reset"):
                    agent.reset(request["briefing"])
            except Exception as error:
                traceback.print_exc()
                reply = {"error": described(error)[:2000]}
            send(writer, reply)


def serve(agent: Any, port: int, host: str = "127.0.0.1") -> None:
    """Answer one simulator after another, for ever. Nothing is encrypted, and nobody is asked who they are."""
    with socket.create_server((host, port)) as server:
        print(f"tcp://{host}:{server.getsockname()[1]}", flush=True)
        while True:
            connection, _ = server.accept()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with connection, connection.makefile("rwb", 0) as stream:
                try:
                    converse(agent, stream, stream)
                except (OSError, ValueError) as error:
                    print(f"dropped a connection: {error}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a driving policy to `drivesim drive`.")
    parser.add_argument("agent", metavar="FILE.py[:NAME]")
    parser.add_argument("--port", type=int, help="0 takes a free one; without it, talk on standard input and output")
    parser.add_argument("--host", default="127.0.0.1", help="default: this computer only")
    options = parser.parse_args()
    if sys.path[0] == str(Path(__file__).resolve().parent):
        del sys.path[0]  # this file's neighbours must not stand in for the agent's modules
    if options.port is not None:
        return serve(load(options.agent), options.port, options.host)
    reader, writer = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the agent prints must not end up in the messages
    try:
        agent = load(options.agent)
    except Exception as error:
        return send(writer, {"error": described(error)[:2000]})
    converse(agent, reader, writer)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
