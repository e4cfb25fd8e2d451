"""Text on the page. Everything that a user or a file supplied is escaped here."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import ClassVar

import param
from panel.custom import JSComponent

_STYLE = """
:host { font: inherit; font-size: 13px; font-variant-numeric: tabular-nums; }
p { margin: 0; }
small { opacity: .72; font-size: 12px; }
h2 { font-size: 12px; letter-spacing: .06em; text-transform: uppercase; opacity: .72; margin: 0; }
pre { margin: 0; padding: 8px 10px; border-radius: 4px; background: #8882; white-space: pre-wrap;
      overflow-wrap: anywhere; font-size: 12px; line-height: 1.5; }
.note { margin: 4px 0; }
.line { white-space: nowrap; overflow: hidden; text-overflow: ellipsis; }
.bar { height: 4px; margin: 3px 0; border-radius: 2px; background: #8883; }
.bar div { height: 100%; border-radius: 2px; background: var(--mui-palette-primary-main, #1f5fa8); }
[role=alert] { padding: 6px 10px; margin: 4px 0; border-left: 4px solid #e08a00; border-radius: 4px;
               background: #e08a0022; overflow-wrap: anywhere; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 5px 10px 5px 0; text-align: left; border-bottom: 1px solid #8884; }
i { display: inline-block; width: 14px; height: 4px; margin: 0 8px 3px 0; }
"""


class Text(JSComponent):
    """HTML that changes often. Panel's own pane has every plot on the page laid out again at each change."""

    html = param.String()

    _stylesheets: ClassVar = [_STYLE]
    _esm = """
    export function render({model, el}) {
      const show = () => { el.innerHTML = model.html }
      model.on("html", show)
      show()
    }
    """

    def __init__(self, html: str = "", **layout: object) -> None:
        super().__init__(html=html, **{"sizing_mode": "stretch_width", "margin": (0, 10)} | layout)


def heading(text: str) -> Text:
    return Text(f"<h2>{escape(text)}</h2>", margin=(12, 10, 2, 10))


def note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def code(text: str) -> str:
    return f"<pre>{escape(text)}</pre>" if text else ""


def alerts(messages: Iterable[str]) -> str:
    return "".join(f'<p role="alert">{escape(message)}</p>' for message in messages)


def progress(line: str, share: float, details: str) -> str:
    return (
        f'<p class="line status">{escape(line)}</p><div class="bar"><div style="width:{share:.1%}"></div></div>'
        f'<p class="line"><small>{escape(details)}&nbsp;</small></p>'
    )


def table(header: Sequence[str], rows: Iterable[tuple[str, Sequence[str]]]) -> str:
    """Each row is the colour of its curve, and its cells."""
    head = "".join(f"<th>{escape(cell)}</th>" for cell in header)
    body = "".join(
        f'<tr><td><i style="background:{colour}"></i>{"</td><td>".join(map(escape, cells))}</td></tr>'
        for colour, cells in rows
    )
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
