"""An agent in another process: one that is started here from a file, or a server that is already running."""

import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from drivesim.errors import InputError
from drivesim.sim.driving import serve
from drivesim.sim.route import command

TIMEOUT_S = 10.0
_LOADING = 12  # times as long as a step may take, for loading and for the first step after it
_MAX_REPLY_BYTES = 2**16
_PARTING_S = 2.0


class AgentFailure(Exception):
    """The agent raised, died, took too long or broke the protocol."""


class RemoteAgent:
    """`spec` is FILE.py, FILE.py:NAME or tcp://HOST:PORT. After a failure, the next `reset` starts it afresh."""

    def __init__(self, spec: str, *, python: str | Path | None = None, timeout_s: float = TIMEOUT_S) -> None:
        self.name, self._python, self._timeout_s = spec, python or sys.executable, timeout_s
        self._open: ExitStack | None = None
        self._child: subprocess.Popen[bytes] | None = None
        try:
            self.wishes = self._connect()
        except AgentFailure as error:
            raise InputError(f"{spec}: cannot be used as an agent: {error}") from None

    def reset(self, briefing: Mapping[str, Any]) -> None:
        if self._open is None:
            self._connect()
        self._ask({"briefing": dict(briefing)})

    def __call__(self, observation: Mapping[str, Any]) -> Any:
        reply = self._ask({"observation": dict(observation), "command": command(observation["route"])})
        self._warm = True
        return reply.get("action")

    def close(self) -> None:
        if self._open:
            self._open.close()
        self._open = None

    def _connect(self) -> dict[str, Any]:
        self._open, self._warm = ExitStack(), False
        try:
            self._reader, self._writer = (self._dial if self.name.startswith("tcp://") else self._start)(self._open)
        except (OSError, ValueError) as error:
            self.close()
            raise AgentFailure(str(error)) from None
        hello = self._ask(None)
        if hello.get("protocol") != serve.PROTOCOL:
            self.close()
            raise AgentFailure(f"it speaks protocol {hello.get('protocol')!r:.20}, and drivesim {serve.PROTOCOL}")
        return {key: hello[key] for key in serve.WISHES if hello.get(key) is not None}

    def _dial(self, stack: ExitStack) -> tuple[Any, Any]:
        address = urlsplit(self.name)
        if not address.port:
            raise ValueError("an address is tcp://HOST:PORT, or tcp://:PORT on this computer")
        link = stack.enter_context(socket.create_connection((address.hostname or "127.0.0.1", address.port), 10))
        link.settimeout(None)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        stream = stack.enter_context(link.makefile("rwb", 0))

        @stack.callback
        def hang_up() -> None:  # which wakes a thread that waits on it
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

        return stream, stream

    def _start(self, stack: ExitStack) -> tuple[Any, Any]:
        arguments = [str(self._python), serve.__file__, "--", self.name]
        child = self._child = stack.enter_context(
            subprocess.Popen(arguments, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )

        @stack.callback
        def part() -> None:  # at the end of its input a sound agent leaves by itself, and saves what it has to
            with suppress(OSError, subprocess.TimeoutExpired):
                child.stdin.close()  # type: ignore[union-attr]
                child.wait(_PARTING_S)
            child.kill()

        return child.stdout, child.stdin

    def _ask(self, request: dict[str, Any] | None) -> dict[str, Any]:
        """On a thread, since no system has a timeout for both pipes and sockets, and a write can block too."""
        replies: queue.SimpleQueue[dict[str, Any] | Exception] = queue.SimpleQueue()
        reader, writer, limit_s = self._reader, self._writer, self._timeout_s * (1 if self._warm else _LOADING)

        def exchange() -> None:
            try:
                if request:
                    serve.send(writer, request)
                replies.put(serve.receive(reader, _MAX_REPLY_BYTES))
            except Exception as error:
                replies.put(error)

        threading.Thread(target=exchange, daemon=True).start()
        try:
            reply = replies.get(timeout=min(limit_s, threading.TIMEOUT_MAX))
        except queue.Empty:
            if self._child:
                self._child.kill()
            reply = {"error": f"it gave no answer within {limit_s:g} s"}
        if isinstance(reply, dict) and "error" not in reply:
            return reply
        self.close()
        if isinstance(reply, dict):
            raise AgentFailure("".join(c if c.isprintable() else " " for c in str(reply["error"])[:2000]))
        if not isinstance(reply, EOFError | OSError):
            raise AgentFailure(f"it broke the protocol: {reply}")
        raise AgentFailure(f"its process ended with status {self._child.returncode}" if self._child else "it hung up")
