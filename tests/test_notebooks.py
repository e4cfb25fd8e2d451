import io
import re
import subprocess
import sys

import nbformat
import notebook_runner as runner
import numpy as np
import PIL.Image
import pytest
import torch
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from langevin_lab.samplers import SGLD, check_gaussian
from langevin_lab.ui import teaching

each_notebook = pytest.mark.parametrize("path", runner.NOTEBOOKS, ids=lambda path: path.stem)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """One for all, since loading torch and Panel takes longer than a shortened notebook does."""
    manager = AsyncKernelManager(config=runner.CONFIG)
    run_sync(manager.start_kernel)(cwd=tmp_path_factory.mktemp("kernel"))
    yield manager
    run_sync(manager.shutdown_kernel)(now=True)


@each_notebook
def test_a_shortened_notebook_and_its_solutions_run(path, kernel, tmp_path):
    cells = list(runner.cells_to_run(runner.read(path), shortened=True))
    runner.run([new_code_cell(f"%reset -f\n%cd {tmp_path}"), *cells], tmp_path, km=kernel, timeout=120)
    outputs = [output for cell in cells if cell.cell_type == "code" for output in cell.outputs]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    live = [output.data for output in outputs if "application/vnd.holoviews_exec.v0+json" in output.get("data", ())]
    assert any("image/png" in data or "text/markdown" in data for data in live)
    assert not list(tmp_path.iterdir()), "it left files in the student's folder"


@each_notebook
def test_a_notebook_has_the_parts_of_a_lesson(path):
    notebook = runner.read(path)
    nbformat.validate(notebook)
    text = "\n".join(cell.source for cell in notebook.cells)
    assert re.match(r"# \d+\. .*\n\n\*.*(paper|poster).*\*\n\n\*\*Question\.\*\*", text)
    assert "**Answer.**" in text
    assert "\nFULL_SCALE = False" in text
    assert sum(len(runner.solutions(cell)) for cell in notebook.cells) in (2, 3)
    assert any(cell.metadata.get("claims") for cell in notebook.cells)


@each_notebook
def test_a_notebook_is_stored_with_still_outputs_only(path):
    code = [cell for cell in runner.read(path).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1)), "run `make notebooks`"
    assert path.read_text().count('"image/png"') >= 2
    assert not [output for cell in code for output in cell.outputs if output.output_type == "error"]
    assert path.read_text().count("<script") == 0
    assert path.stat().st_size < 400_000


def test_a_false_claim_fails_and_is_named(kernel, tmp_path):
    fold = "<details>\n\n```python\ngain = 2\n```\n\n</details>"
    notebook = new_notebook(cells=[new_markdown_cell(fold, metadata={"claims": ["gain > 3", "gain > 1"]})])
    with pytest.raises(CellExecutionError) as failure:
        runner.run(list(runner.cells_to_run(notebook, shortened=False)), tmp_path, km=kernel)
    assert failure.value.evalue == "['gain > 3']"


def test_the_command_copies_the_notebooks_and_keeps_edited_ones(tmp_path):
    def copy():
        command = [sys.executable, "-m", "langevin_lab", "notebooks", tmp_path / "my course"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert "Copied 11 of 11" in copy()
    edited, lost, *_ = copies = sorted((tmp_path / "my course").iterdir())
    edited.write_text("my answers")
    lost.unlink()
    assert f"Kept your {edited.name}" in copy()
    assert edited.read_text() == "my answers"
    assert [path.read_bytes() for path in copies[1:]] == [path.read_bytes() for path in runner.NOTEBOOKS[1:]]


def test_cooling_scales_the_variance():
    check_gaussian(teaching.Cooled(SGLD(0.05), 0.25), variances=[0.25], steps=600)


def test_walkers_fill_the_valley():
    path = teaching.walk(SGLD(0.01), teaching.LANDSCAPES["valley"], 500, walkers=2000)
    assert torch.allclose(path[-1].std(0), torch.tensor([1, 0.2]), rtol=0.12)


def test_a_figure_scores_its_images_against_the_truth():
    truth = np.full((8, 8), 0.5, np.float32)
    sheet = teaching.images({"Off by a tenth": truth + 0.1}, truth).draw()
    assert [axes.get_title() for axes in sheet.axes] == ["Truth", "Off by a tenth, 20.0 dB"]


def test_a_figure_keeps_its_greys_beside_many_colours():
    ramp = np.linspace(0, 1, 4096).reshape(64, 64)
    figure = teaching.images({"Grey": ramp}) + teaching.maps({"Coloured": ramp})
    figure.draw().savefig(exact := io.BytesIO(), format="png")
    wanted, shown = (np.int16(PIL.Image.open(png).convert("RGB")) for png in (exact, io.BytesIO(figure._repr_png_())))
    assert abs(shown - wanted)[np.ptp(wanted, axis=-1) == 0].max() <= 1
    assert abs(shown - wanted).mean() < 1
