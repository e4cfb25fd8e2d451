"""A page's state in its URL."""

from collections.abc import Iterable, Mapping

import panel as pn
import param
from panel.custom import JSComponent


def served() -> bool:
    """False in a notebook."""
    return bool(pn.state.curdoc and pn.state.curdoc.session_context)


class Address(JSComponent):
    """Keeps the named keys of the URL up to date. Panel's own `Location.sync` cannot take a key out again."""

    texts = param.Dict(default={})

    _esm = """
    export function render({model}) {
      const write = () => {
        const url = new URL(location.href)
        for (const [name, text] of Object.entries(model.texts))
          text ? url.searchParams.set(name, text) : url.searchParams.delete(name)
        if (url.href != location.href) history.replaceState(history.state, "", url)
      }
      model.on("texts", write)
      write()
    }
    """

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__(width=0, height=0, margin=0)
        self._names = tuple(names) if served() else ()  # a notebook's URL is not ours

    def read(self) -> dict[str, str]:
        arguments = pn.state.session_args
        return {name: arguments[name][-1].decode(errors="replace") for name in self._names if name in arguments}

    def write(self, values: Mapping[str, str]) -> None:
        self.texts = {name: values.get(name, "") for name in self._names}
