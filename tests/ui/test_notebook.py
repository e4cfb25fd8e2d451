import nbformat
import notebook_runner as runner
from playwright.sync_api import expect

OPTIONS = (
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--expose-app-in-browser",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
)


def shortened(name):
    """The notebook as a student gets it, with less work and no stored output."""
    notebook = runner.read(next(path for path in runner.NOTEBOOKS if name in path.stem))
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.source, cell.outputs = f"{cell.source}\n{cell.metadata.get('shortened', '')}".strip(), []
    return notebook


def test_a_student_works_through_a_notebook_in_jupyterlab(launch, visit, tmp_path):
    nbformat.write(shortened("convergence"), tmp_path / "lesson.ipynb")
    homes = {name: str(tmp_path / name) for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")}
    command = ("-m", "jupyterlab", f"--notebook-dir={tmp_path}", *OPTIONS)
    with launch(*command, address=r"http://127\S+token=\w+", **homes) as url:
        page = visit(url.replace("/lab?", "/lab/tree/lesson.ipynb?"))
        page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'")
        assert page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")

        sliders = page.locator(".jp-CodeCell", has_text="teach.sliders")
        sliders.scroll_into_view_if_needed()
        before = (picture := sliders.locator("img")).get_attribute("src")
        sliders.get_by_role("slider").last.press("Home")
        expect(picture).not_to_have_attribute("src", before)

        explorer = page.locator(".jp-CodeCell", has_text="teach.explore")
        explorer.scroll_into_view_if_needed()
        explorer.get_by_role("button", name="Step", exact=True).click()
        explorer.get_by_role("button", name="Resume", exact=True).click()
        expect(explorer.locator(".status")).to_contain_text("Iteration 28 of 28 · finished")
        page.wait_for_function(
            """() => Bokeh.documents.flatMap(page => [...page.all_models]).some(
                plot => plot.title?.text == "Sample" && plot.renderers[0]?.data_source.data.image?.length)"""
        )

        solution = page.locator(".jp-MarkdownOutput details").first
        expect(solution.locator("pre")).to_be_hidden()
        solution.get_by_text("Solution").click()
        expect(solution.locator("pre")).to_contain_text("made_up")
        expect(solution.locator("mjx-container")).to_be_visible()
        page.close()
