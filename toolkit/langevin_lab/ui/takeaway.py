"""Ways to take a run away: its file, and the command or the Python that repeats it."""

import io
import math
import shlex
from collections.abc import Callable, Iterable
from typing import Any

from panel import ui

from langevin_lab.io.result import Result
from langevin_lab.settings import FILE_SETTINGS
from langevin_lab.ui import text
from langevin_lab.ui.allowed import as_text
from langevin_lab.ui.request import PROBLEM_SETTINGS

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
        self.command.html = text.code(command(settings))
        self.python.html = text.code(python(settings))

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


def command(settings: dict[str, Any]) -> str:
    verb, source = ("reconstruct", "measurement") if "measurement" in settings else ("run", "image")
    words = ["langevin-lab", verb, _argument(source, settings.get(source) or "IMAGE")]
    for name, value in settings.items():
        if name != source and value is not None:
            words += [f"--{name.replace('_', '-')}", *([] if value is True else [_argument(name, value)])]
    return shlex.join([*words, "--out", "run.nc"])


def python(settings: dict[str, Any]) -> str:
    lines, arguments = ["import langevin_lab as ll", ""], _keywords(settings, settings)
    if "measurement" in settings:
        own = [name for name in settings if name in PROBLEM_SETTINGS]
        lines.append(
            f"problem = ll.load_problem({', '.join([repr(settings['measurement']), *_keywords(settings, own)])})"
        )
        arguments = ["problem", *_keywords(settings, [name for name in settings if name not in (*own, "measurement")])]
    return "\n".join([*lines, f"result = ll.reconstruct({', '.join(arguments)})", 'result.save("run.nc")'])


def _keywords(settings: dict[str, Any], names: Iterable[str]) -> list[str]:
    return [f"{name}={'inf' if settings[name] == math.inf else settings[name]!r}" for name in names]


def _argument(name: str, value: Any) -> str:
    """A file's name must not pass for an option."""
    is_file = name in ("image", "measurement", *FILE_SETTINGS)
    return f"./{value}" if is_file and str(value).startswith("-") else as_text(value)
