PYTHON ?= python3
# The release that the book was recorded with. Any in pyproject.toml's range should work.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: book test lint install findings

book: install
	$(BIN)/voirdire book

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

findings: install
	$(BIN)/python -m voirdire.book.findings

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[dev]'
	$(BIN)/python -m compileall -q lib
	touch $@
