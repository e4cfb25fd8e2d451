# uv finds or installs the Python in .python-version. Without uv, a private copy goes into .uv.
UV := $(or $(shell command -v uv),.uv/bin/uv)
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --compile-bytecode --python .venv --constraints constraints.txt --editable .

.PHONY: run test lint docs notebooks benchmark-tools

run: .venv/.app
	$(BIN)/panel serve apps/sampler_explorer.py --address localhost --show

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs --doctree-dir build/doctrees . build/site
	@echo "Open build/site/index.html"

notebooks: .venv/.test
	$(BIN)/python docs/notebook_runner.py

benchmark-tools: .venv/.test
	$(INSTALL) --group benchmark

.uv/bin/uv:
	python3 -m venv .uv
	.uv/bin/pip install --quiet uv

.venv/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet .venv

.venv/.app: pyproject.toml constraints.txt | .venv/pyvenv.cfg $(UV)
	$(INSTALL)
	touch $@

.venv/.test: pyproject.toml constraints.txt | .venv/pyvenv.cfg $(UV)
	$(INSTALL) --group test
	touch $@

.venv/.docs: pyproject.toml constraints.txt | .venv/pyvenv.cfg $(UV)
	$(INSTALL) --group docs
	touch $@
