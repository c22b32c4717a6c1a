PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint docs

demo: .venv/installed
	$(BIN)/vosflow run

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile rules examples/module/Snakefile

# config.yaml and docs/settings.md come from the declarations in src/vosflow/config.
docs: .venv/installed
	$(BIN)/python -c 'from vosflow.config.documentation import *; print(render_config_file(), end="")' > config.yaml
	$(BIN)/python -c 'from vosflow.config.documentation import *; print(render_settings_page(), end="")' > docs/settings.md

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	# The tests compare with this scorer, whose opencv-python would overwrite the headless build.
	$(BIN)/pip install --quiet --no-deps vos-benchmark
	touch $@ .venv/installed
