"""Runs the notebooks with their solutions, checks their claims, and stores their still outputs.

python docs/notebook_runner.py [NOTEBOOK...]
"""

import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook
from traitlets.config import Config

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
CONFIG = Config(KernelManager={"transport_encryption": "auto"})
STILLS, TEXTS = ("image/gif", "image/png", "text/markdown"), ("text/html", "text/plain")  # an output keeps its first


def read(path: Path) -> NotebookNode:
    return nbformat.read(path, as_version=4)


def solutions(cell: NotebookNode) -> list[str]:
    """The code that a Markdown cell folds away."""
    folds = re.findall(r"<details>.*?</details>", cell.source, re.DOTALL)
    return [code for fold in folds for code in re.findall(r"```python\n(.*?)```", fold, re.DOTALL)]


def cells_to_run(notebook: NotebookNode, *, shortened: bool) -> Iterator[NotebookNode]:
    """The notebook's own code cells, and new ones for what its metadata and its folds hold.

    False claims are reported together, at the end. A shortened run evaluates them, but is too rough to judge them.
    """
    yield new_code_cell("_claims = {}")
    for cell in notebook.cells:
        if cell.cell_type == "code":
            yield cell
        if shortened and "shortened" in cell.metadata:
            yield new_code_cell(cell.metadata.shortened)
        yield from map(new_code_cell, solutions(cell) if cell.cell_type == "markdown" else ())
        for claim in cell.metadata.get("claims", ()):
            yield new_code_cell(f"_claims[{claim!r}] = bool({claim})")
    if not shortened:
        yield new_code_cell("assert all(_claims.values()), [claim for claim, true in _claims.items() if not true]")


def run(cells: list[NotebookNode], folder: Path | str, **options: Any) -> None:
    """Fills in the cells' outputs. The options are those of `NotebookClient`."""
    script = new_notebook()
    script.cells = cells
    client = NotebookClient(script, config=CONFIG, record_timing=False, **options)
    try:
        client.execute(cwd=folder)
    finally:
        if client.kc is not None:
            client.kc.stop_channels()


def keep_stills(notebook: NotebookNode) -> None:
    """Drops the scripts and the state of live panels, which take megabytes and are dead without their kernel."""
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1):
        cell.execution_count = count
        cell.outputs = [output for output in cell.outputs if "data" not in output or _still(output)]
        for output in cell.outputs:
            if "data" in output:
                output.data, output.metadata = _still(output), {}
            if "execution_count" in output:
                output.execution_count = count


def _still(output: NotebookNode) -> dict[str, str]:
    scripted = "<script" in output.data.get("text/html", "") or any("application/" in kind for kind in output.data)
    kinds = [kind for kind in (STILLS if scripted else STILLS + TEXTS) if kind in output.data]
    return {kind: output.data[kind] for kind in kinds[:1]}


def render(path: Path) -> None:
    notebook = read(path)
    with tempfile.TemporaryDirectory() as folder:
        run(list(cells_to_run(notebook, shortened=False)), folder, coalesce_streams=True)
    keep_stills(notebook)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in [Path(name) for name in sys.argv[1:]] or NOTEBOOKS:
        print(path.name, flush=True)
        render(path)
