"""Ways to take a run away: its file, and the command or the Python that repeats it."""

import io
from collections.abc import Callable
from typing import Any

from panel import ui

from langevin_lab.io.result import Result
from langevin_lab.ui import text, wording

_COPY = """
const parsed = new DOMParser().parseFromString(shown.data.html, "text/html")
navigator.clipboard.writeText(parsed.body.textContent)
"""


class Takeaway:
    def __init__(self) -> None:
        self._result: Result | None = None
        self.download = download("Download", "run.nc", self._file)
        self.command, self.python = text.Text(align="center"), text.Text(align="center")
        rows = [_with_copy(self.command, "Copy command"), _with_copy(self.python, "Copy Python")]
        self.view = ui.Column(*rows, sizing_mode="stretch_width")

    def show(self, settings: dict[str, Any], result: Result | None) -> None:
        self._result = result
        self.download.disabled = result is None
        self.command.html = text.code(wording.command(settings))
        self.python.html = text.code(wording.python(settings))

    def _file(self) -> io.BytesIO:
        return io.BytesIO(self._result.to_bytes() if self._result else b"")


def download(label: str, filename: str, content: Callable[[], io.BytesIO]) -> ui.FileDownload:
    style: dict[str, Any] = {"variant": "outlined", "margin": (4, 10, 4, 4)}
    return ui.FileDownload(label=label, filename=filename, callback=content, disabled=True, **style)


def _with_copy(source: text.Text, label: str) -> ui.Row:
    button = ui.Button(label=label, variant="outlined", size="small", width=140, align="center")
    # Browsers let only a click's own handler write to the clipboard, so this cannot go through the server.
    button.js_on_click(args={"shown": source}, code=_COPY)
    return ui.Row(button, source, sizing_mode="stretch_width", margin=(3, 0))
