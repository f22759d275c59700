"""The page's files and its calls, for one browser on this computer."""

import json
import re
import secrets
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any

from pydantic import ValidationError

from drivesim.errors import InputError

Calls = Mapping[str, Callable[[Any], Any]]  # by name, from JSON values to JSON values

_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_MAX_REQUEST_BYTES = 2**20
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # on any port, which a tunnel may change
_HEADERS = {
    # The browser itself then refuses other hosts, being framed, and any text that a script would turn into markup.
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server(ThreadingTCPServer):
    """Everything is under a random path, which neither a web site nor another user of the computer can know."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # where it would let two programs share a port
    request_queue_size = 32

    def __init__(self, calls: Calls, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.calls, self.key, self.turn = calls, secrets.token_urlsafe(16), threading.Lock()
        self.files = {path.name: path for path in _PAGE.iterdir() if path.suffix in _TYPES}
        self.url = f"http://127.0.0.1:{self.server_address[1]}/{self.key}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a tab that was closed
            super().handle_error(request, client_address)


@contextmanager
def serving(calls: Calls, port: int = 0) -> Iterator[Server]:
    """In the background. Port 0 is any that is free."""
    try:
        server = Server(calls, port)
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used: {getattr(error, 'strerror', None) or error}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if (name := self._admitted()) is None:
            return
        if path := self.server.files.get(name or "index.html"):
            self._send(HTTPStatus.OK, _TYPES[path.suffix], path.read_bytes())
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such file.")

    def do_POST(self) -> None:
        if (name := self._admitted()) is None:
            return
        length = self.headers.get("Content-Length", "")
        if self.headers.get_content_type() != "application/json":  # which no form can send
            return self._refuse(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "A call takes JSON.")
        if not re.fullmatch(r"[0-9]{1,9}", length) or int(length) > _MAX_REQUEST_BYTES:
            return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A call may have {_MAX_REQUEST_BYTES:,} bytes.")
        body = self.rfile.read(int(length))
        if not (call := self.server.calls.get(name)):
            return self._refuse(HTTPStatus.NOT_FOUND, "There is no such call.")
        try:
            with self.server.turn:  # one picture takes all the cores anyway
                answer = json.dumps(call(json.loads(body)), allow_nan=False)
        except ValidationError as error:
            first = error.errors()[0]
            self._refuse(HTTPStatus.BAD_REQUEST, f"{'.'.join(map(str, first['loc']))}: {first['msg']}")
        except (InputError, json.JSONDecodeError, UnicodeDecodeError) as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except Exception as error:
            traceback.print_exc()
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, f"{error!r}. The terminal has more.")
        else:
            self._send(HTTPStatus.OK, "application/json", answer.encode())

    def _admitted(self) -> str | None:
        """The name that is asked for. A site can point its own name at loopback, so the host is checked too."""
        host, (key, slash, name) = self.headers.get("Host", ""), self.path[1:].partition("/")
        own = _LOOPBACK.fullmatch(host) and self.headers.get("Origin") in (None, f"http://{host}")
        if own and slash and secrets.compare_digest(key.encode(), self.server.key.encode()):
            return name.partition("?")[0]
        self._refuse(HTTPStatus.FORBIDDEN, "Open the whole address that drivesim printed.")
        return None

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        self._send(status, "text/plain", message.encode(errors="replace"))

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        headers = _HEADERS | {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        if status != HTTPStatus.OK:  # a body that was left unread must not pass for the next request
            headers["Connection"] = "close"
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Many requests a second would bury the address."""
