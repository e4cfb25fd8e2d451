"""The site that `make docs` builds. Its source folder is the repository, so links work there and on the site alike."""

from typing import Any

from sphinx.application import Sphinx

from langevin_lab import Settings, __version__

project, release = "Langevin Lab", __version__
extensions = ["myst_nb", "sphinx.ext.autodoc"]
root_doc = "docs/index"
include_patterns = ["docs", "docs/*.md", "notebooks", "notebooks/*.ipynb"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # `make notebooks` stores their outputs

default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_default_options = {"members": True}
add_module_names = False

html_theme, html_title = "furo", project
html_extra_path, html_css_files = ["site"], ["site.css"]
html_copy_source = html_show_copyright = False


def adapt_docstring(app: Sphinx, kind: str, name: str, thing: Any, options: Any, lines: list[str]) -> None:
    """Keeps a sampler's equations on their own lines, and lists the settings."""
    lines[:] = [line.replace("|", r"\|") for line in lines]  # an absolute value, not a substitution
    if kind == "class" and hasattr(thing, "step"):
        lines[:] = [f"| {line}" if n and ("←" in line or "=" in line[:5]) else line for n, line in enumerate(lines)]
    if thing is Settings:
        for field in (Settings.param[setting] for setting in Settings.names()):
            lines += ["", f"`{field.name}={field.default!r}`", f"    {field.doc}"]


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", adapt_docstring)
