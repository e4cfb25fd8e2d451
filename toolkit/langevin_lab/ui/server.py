"""Serves every app on loopback, behind a token, since other users of a shared server are on loopback too."""

import asyncio
import getpass
import secrets
import socket
from collections.abc import Callable
from typing import Any

from bokeh.server.auth_provider import AuthProvider
from panel.io.server import get_server
from panel.viewable import Viewable
from tornado.web import RequestHandler

from langevin_lab.errors import InputError
from langevin_lab.registry import Entry
from langevin_lab.ui.access import REFUSAL, admits
from langevin_lab.ui.page import page

# By their paths in the URL. The printed address opens the first.
APPS = {
    "explorer": Entry("Sampler explorer", "ui.explorer:Explorer"),
    "trainer": Entry("Prior trainer", "ui.trainer:Trainer"),
    "sweeps": Entry("Sweep browser", "ui.sweeps.browser:SweepBrowser"),
}


def serve(port: int = 5006) -> None:
    """Serve until interrupted. Port 0 takes any free one."""
    if not 0 <= port <= 65535:
        raise InputError(f"port is {port}; give a number from 0 to 65,535")
    asyncio.run(_serve(port))


async def _serve(port: int) -> None:
    token = secrets.token_urlsafe(24)
    pages: dict[str, Any] = {path: _opener(entry) for path, entry in APPS.items()}
    try:
        server = get_server(
            pages,
            port=port,
            address="127.0.0.1",
            title={path: entry.label for path, entry in APPS.items()},
            auth_provider=_TokenCheck(token),
            extra_patterns=[("/", _Door, {"token": token})],
            use_index=False,
            redirect_root=False,
        )
    except OSError as error:
        raise InputError(f"port {port} cannot be used ({error.strerror}); give another with --port") from error
    server.start()
    print(_welcome(server.port, token), flush=True)
    await asyncio.Event().wait()


def _opener(entry: Entry) -> Callable[[], Viewable]:
    app = entry.load()  # now, so that the first visitor does not wait for torch
    return lambda: page(app)


def _welcome(port: int | None, token: str) -> str:
    base, login = f"http://localhost:{port}", f"{getpass.getuser()}@{socket.gethostname()}"
    return "\n".join(
        [
            f"Open {base}/?token={token}",
            *(f"  {entry.label} is then at {base}/{path}" for path, entry in APPS.items()),
            f"From another computer, first run: ssh -N -L {port}:127.0.0.1:{port} {login}",
            "Ctrl-C stops the server.",
        ]
    )


def _cookie(handler: RequestHandler) -> str:
    """Cookies are shared between ports, so each server has its own name for one."""
    return f"langevin-lab-{handler.request.host.rpartition(':')[2]}"


def _holds(handler: RequestHandler, token: str) -> bool:
    offers = (handler.get_query_argument("token", ""), handler.get_cookie(_cookie(handler)) or "")
    return any(secrets.compare_digest(offer.encode(), token.encode()) for offer in offers)


class _TokenCheck(AuthProvider):
    def __init__(self, token: str) -> None:
        self._token = token
        super().__init__()

    @property
    def get_user(self) -> Callable[[Any], Any]:
        return lambda handler: "owner" if _holds(handler, self._token) else None

    @property
    def login_url(self) -> str:
        return "/"


class _Door(RequestHandler):
    """Trades the token for a cookie, so that addresses copied from the browser do not hold it."""

    def initialize(self, token: str) -> None:
        self._token = token

    def get(self) -> None:
        if not admits(self.request.remote_ip, self.request.host):
            self._refuse(REFUSAL)
        elif not _holds(self, self._token):
            self._refuse("Open the address that langevin-lab serve printed, with its token.")
        else:
            self.set_cookie(_cookie(self), self._token, httponly=True, samesite="Lax")
            self.redirect(f"/{next(iter(APPS))}")

    def _refuse(self, reason: str) -> None:
        self.set_status(403)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write(reason)
