PYTHON ?= python3
# The release that the book was recorded with. Any in pyproject.toml's range should work.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: book test test-frameworks lint install findings

book: install
	$(BIN)/voirdire book

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Other tools' judges, with the real packages. Their requirements conflict, so each gets a folder.
FRAMEWORKS := inspect-ai==0.3.299 deepeval==4.3.1 ragas==0.4.3 openevals==0.2.2 autoevals==0.4.1

test-frameworks: install
	$(BIN)/pip install --quiet uv
	set -e; for package in $(FRAMEWORKS); do \
	  tool=$${package%%[-=]*}; folder=.tools/frameworks/$$tool; \
	  $(BIN)/uv pip install --quiet --python $(BIN)/python --target $$folder $$package 'openai>=3.76,<4' \
	    --constraints tests/frameworks/constraints.txt; \
	  PYTHONPATH=$$folder $(BIN)/pytest tests/frameworks/with_$$tool.py; \
	done

findings: install
	$(BIN)/python -m voirdire.book.findings

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff check --preview --select PLC2701 lib notebooks
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[dev]'
	$(BIN)/python -m compileall -q lib
	touch $@
