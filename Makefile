PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

.PHONY: demo test lint clean

demo: $(VENV)/.base
	$(BIN)/npusim run examples/matmul.py
ifeq ($(shell uname),Linux)
	$(BIN)/npusim-cc --version 2>/dev/null || $(INSTALL) ".[compiler]"
	$(BIN)/npusim run examples/cpp/matmul.asc
endif

test: $(VENV)/.test
	$(BIN)/pytest -n auto

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/check-cpp

clean:
	rm -rf $(VENV) dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	$(BIN)/python -m compileall -q npusim
	touch $@

$(VENV)/.test $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
