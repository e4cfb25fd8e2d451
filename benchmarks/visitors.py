"""Light visitors for the explorer. Each speaks Bokeh's protocol, presses Run, and reads only its status line."""

import asyncio
import json
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tornado.httpclient import AsyncHTTPClient, HTTPRequest
from tornado.websocket import websocket_connect

STATUS = re.compile(r'class=\\"line status\\">(.*?)</p>')
ENDED = re.compile("finished|diverged|failed|stopped")
REQUEST_SECONDS = 300


@dataclass
class Turn:
    """One run, by its visitor's clock."""

    asked: float
    served: float | None = None  # when it was first seen out of the queue
    updates: list[float] = field(default_factory=list)
    outcome: str = ""


class Visitor:
    def __init__(self, url: str, cookie: str) -> None:
        self.url, self.headers = url, {"Cookie": cookie}
        self.turns: list[Turn] = []

    async def arrive(self) -> None:
        page = await AsyncHTTPClient().fetch(self.url, headers=self.headers, request_timeout=REQUEST_SECONDS)
        token = re.findall(r'"token":\s*"([^"]+)"', page.body.decode())[0]
        address = f"ws{self.url.partition('?')[0].removeprefix('http')}/ws"
        request = HTTPRequest(address, headers=self.headers, request_timeout=REQUEST_SECONDS)
        self._socket = await websocket_connect(request, subprotocols=["bokeh", token])
        await self._text()  # the server takes no message before it has sent its own first
        await self._send("PULL-DOC-REQ", {})
        while not (text := await self._text()).startswith('{"doc"'):
            pass
        self._run = next(_labelled(json.loads(text), "Run"))
        await self._event("document_ready", [])

    async def keep_running(self) -> None:
        """Press Run whenever the last run has ended."""
        while True:
            self.turns.append(turn := Turn(time.monotonic()))
            nothing = {"type": "map", "entries": [["target", None]]}
            await self._event("dom_event", [["model", {"id": self._run}], ["node", "click"], ["data", nothing]])
            while not turn.outcome:
                for line in STATUS.findall(await self._text())[-1:]:
                    _note(turn, line)

    async def _text(self) -> str:
        message = await self._socket.read_message()
        if message is None:
            raise ConnectionError("the server closed a page's socket")
        return message if isinstance(message, str) else ""

    async def _event(self, name: str, entries: list[Any]) -> None:
        event = {"type": "event", "name": name, "values": {"type": "map", "entries": entries}}
        await self._send(
            "PATCH-DOC", {"events": [{"kind": "MessageSent", "msg_type": "bokeh_event", "msg_data": event}]}
        )

    async def _send(self, kind: str, content: dict[str, Any]) -> None:
        for part in ({"msgid": str(time.monotonic_ns()), "msgtype": kind}, {}, content):
            await self._socket.write_message(json.dumps(part))


def _note(turn: Turn, line: str) -> None:
    now = time.monotonic()
    if not line.startswith(("Queued", "Ready")):
        turn.served = turn.served or now
        turn.updates += [now] if line.startswith("Iteration") else []
        turn.outcome = found[0] if (found := ENDED.search(line)) else ""


def _labelled(node: Any, label: str) -> Iterator[str]:
    """The ids of the widgets with this label."""
    if isinstance(node, dict):
        data = node.get("attributes", {}).get("data")
        if isinstance(data, dict) and data.get("attributes", {}).get("label") == label:
            yield node["id"]
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _labelled(child, label)


async def crowd(urls: list[str], cookie: str, seconds: float) -> list[Visitor]:
    """They all arrive at once, and then run again and again for this long."""
    visitors = [Visitor(url, cookie) for url in urls]
    await asyncio.gather(*(visitor.arrive() for visitor in visitors))
    try:
        await asyncio.wait_for(asyncio.gather(*(visitor.keep_running() for visitor in visitors)), seconds)
    except TimeoutError:
        return visitors
    raise AssertionError("a visitor never stops by itself")
