"""Serving the page, and keeping every open tab in step with one session.

Any site that the user has open can send requests to loopback. So a socket is accepted only from
our own page, and only under a loopback name, which a site cannot take by rebinding its own.
On any other address, the page lies under a secret path.
"""

import asyncio
import errno
import ipaddress
import json
import logging
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from importlib.resources import files
from typing import Any

from websockets.asyncio import server
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from option_zoo.base import OptionZooError
from option_zoo.view.session import Session

USUAL_PORTS = range(8765, 8785)
FRAME_PERIOD = 1 / 30
LONGEST_COMMAND = 4096  # Bytes.

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Connection": "close",
}
# Browsers open connections that they never use, and the library would report each.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


def listen(host: str, port: int | None) -> socket.socket:
    """On that port, or else on the first of the usual ones that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for each in [*USUAL_PORTS, 0] if port is None else [port]:
        try:
            return socket.create_server((host, each), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise OptionZooError(f"Cannot listen on {host}: {error.strerror}.") from None
    raise OptionZooError(f"Port {port} is in use. Name another, or leave --port out.")


def serve(session: Session, listener: socket.socket, announce: Callable[[str], None]) -> None:
    """Until Ctrl-C. `announce` is given the page's address."""
    with suppress(KeyboardInterrupt):
        asyncio.run(_Server(session, listener).run(announce))


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


@dataclass
class _Tab:
    """It asks for each frame once it has drawn the last, so a slow tab holds nothing up."""

    ready: bool = True
    version: int = -1
    scenery: Any = None


class _Server:
    def __init__(self, session: Session, listener: socket.socket) -> None:
        self._session, self._listener = session, listener
        self._local = _is_loopback(listener.getsockname()[0])
        self._root = "/" if self._local else f"/{secrets.token_urlsafe(16)}/"
        self._page = {x.name: x.read_bytes() for x in (files(__package__) / "page").iterdir()}
        self._tabs: dict[server.ServerConnection, _Tab] = {}

    async def run(self, announce: Callable[[str], None]) -> None:
        async with server.serve(
            self._attend,
            sock=self._listener,
            process_request=self._respond,
            compression=None,
            max_size=LONGEST_COMMAND,
            ping_timeout=None,  # A slow environment may keep us from reading the answer.
            open_timeout=2,
            close_timeout=1,
            logger=_SILENT,
        ):
            announce(self._address())
            while True:
                pause = asyncio.create_task(asyncio.sleep(FRAME_PERIOD))
                await asyncio.sleep(0)
                self._session.tick(watched=bool(self._tabs))
                self._send_frames()
                await pause

    def _address(self) -> str:
        host, port = self._listener.getsockname()[:2]
        if ipaddress.ip_address(host).is_unspecified:
            host = socket.gethostname()
        return f"http://{f'[{host}]' if ':' in host else host}:{port}{self._root}"

    def _respond(self, connection: server.ServerConnection, request: Request) -> Response | None:
        """A file of the page, a refusal, or None to open the socket."""
        host = "".join(request.headers.get_all("Host"))
        name = host if host.endswith("]") else host.rsplit(":", 1)[0]
        path = request.path.partition("?")[0]
        root, file = path[: len(self._root)], path[len(self._root) :] or "index.html"
        known = secrets.compare_digest(root.encode(errors="replace"), self._root.encode())
        if not known or (self._local and not _is_loopback(name)):
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that was printed.\n")
        if file == "socket":
            if request.headers.get_all("Origin") in ([f"http://{host}"], [f"https://{host}"]):
                return None
            return connection.respond(HTTPStatus.FORBIDDEN, "Only the viewer's page may connect.\n")
        if file not in self._page:
            return connection.respond(HTTPStatus.NOT_FOUND, "There is no such file.\n")
        body, kind = self._page[file], _TYPES[file.rpartition(".")[2]]
        headers = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        return Response(HTTPStatus.OK, "OK", Headers(_HEADERS | headers), body)

    async def _attend(self, connection: server.ServerConnection) -> None:
        _send(connection, setup=self._session.setup())
        self._tabs[connection] = tab = _Tab()
        try:
            with suppress(ConnectionClosed):
                async for message in connection:
                    if message == "ready":
                        tab.ready = True
                    else:
                        self._obey(connection, message)
        finally:
            del self._tabs[connection]

    def _obey(self, connection: server.ServerConnection, message: str | bytes) -> None:
        try:
            self._session.obey(message)
        except OptionZooError as error:
            _send(connection, refusal=str(error))

    def _send_frames(self) -> None:
        session, frame = self._session, None
        for connection, tab in self._tabs.items():
            if not tab.ready or tab.version == session.version:
                continue
            frame = frame or session.frame()
            if tab.scenery is not session.stage.scenery:
                tab.scenery = session.stage.scenery
                _send(connection, scenery=tab.scenery)
            tab.ready, tab.version = False, session.version
            _send(connection, frame=frame)


def _send(connection: server.ServerConnection, **message: Any) -> None:
    """Without waiting for the tab to take it."""
    server.broadcast([connection], json.dumps(message, allow_nan=False, separators=(",", ":")))
