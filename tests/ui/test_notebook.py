import json

from playwright.sync_api import expect

CELL = """import panel as pn
from langevin_lab.ui.explorer import Explorer
pn.extension(inline=True)
Explorer(size=32, preset="small", iterations=30, level=0)"""


def test_the_explorer_runs_in_jupyterlab(launch, visit, tmp_path):
    cell = {"cell_type": "code", "id": "a", "source": CELL, "metadata": {}, "outputs": [], "execution_count": None}
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    notebook = {"cells": [cell], "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    (tmp_path / "try.ipynb").write_text(json.dumps(notebook))
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--notebook-dir={tmp_path}",
        "--expose-app-in-browser",
    ]
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    homes = {name: str(tmp_path / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")}
    with launch("-m", "jupyterlab", *options, address=r"http://127\S+token=\w+", **homes) as url:
        page = visit(url.replace("/lab?", "/lab/tree/try.ipynb?"))
        page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'")
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        page.locator(".jp-OutputArea").get_by_role("button", name="Run", exact=True).click()
        expect(page.locator(".status")).to_contain_text("Iteration 30 of 30 · finished")
        page.wait_for_function(
            """() => Bokeh.documents.flatMap(page => [...page.all_models]).some(
                plot => plot.title?.text == "Sample" && plot.renderers[0].data_source.data.image.length)"""
        )
        page.close()
