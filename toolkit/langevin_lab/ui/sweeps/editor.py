"""The box in which a visitor writes a sweep."""

from collections.abc import Callable

from panel import ui

from langevin_lab.errors import InputError
from langevin_lab.ui import text
from langevin_lab.ui.sweeps.launching import MAX_CHARACTERS, planned

EXAMPLE = """images = ["head", "phantom"]
size = 64
operator = "ct"
views = [10, 20, 40]
snr = 40
method = ["fbp", "tv"]
repeats = 2"""
HELP = "A sweep file: any setting is a key, and a list is an axis. Try adding adam-ld to the methods."


class Editor:
    def __init__(self, on_launch: Callable[[], None], *, folded: bool) -> None:
        self.box = ui.TextAreaInput(
            label="Settings",
            value=EXAMPLE,
            rows=9,
            max_length=MAX_CHARACTERS + 1,  # one more, so that a longer text is refused and not cut short
            helper_text=HELP,
            sx={"& textarea": {"fontFamily": "monospace", "fontSize": "12px"}},
            sizing_mode="stretch_width",
            margin=(10, 0, 4, 0),
        )
        self.count = text.Text(margin=(0, 0, 6, 0))
        self.launch = ui.Button(label="Launch", variant="contained", margin=0, on_click=lambda _: on_launch())
        form = ui.Column(self.box, self.count, self.launch, sizing_mode="stretch_width")
        self.layout = ui.Accordion(
            ("New sweep", form), active=[] if folded else [0], title_variant="body1", sizing_mode="stretch_width"
        )
        self.text = ""
        self._typed(EXAMPLE)
        self.box.param.watch(lambda event: self._typed(event.new), ["value", "value_input"])

    def _typed(self, typed: str) -> None:
        self.text = typed
        try:
            count = len(planned(typed).cells)
        except InputError as error:
            self.count.html = text.alerts([str(error)])
        else:
            self.count.html = text.note(f"{count:,} cell{'s' * (count != 1)}")
