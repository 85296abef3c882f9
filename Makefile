PYTHON ?= python3
# The release that the book was recorded with. Any in pyproject.toml's range should work.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: book test lint install

book: install
	$(BIN)/voirdire book

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[dev]'
	touch $@
