PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint

demo: .venv/.installed
	$(BIN)/judge demo

test: .venv/.installed-for-tests
	sh scripts/install_test_programs.sh
	$(BIN)/python scripts/install_wordnet.py || echo "No WordNet: the tests that need it will be skipped."
	$(BIN)/python -m pytest

lint: .venv/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-for-tests: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev,ray,stress]'
	touch $@ .venv/.installed
