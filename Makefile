PYTHON ?= python3
BIN := .venv/bin
# `make test MARKS=` runs the slow tests too.
MARKS ?= not slow

.PHONY: demo test lint api newest notebooks

demo: .venv/base
	$(BIN)/sca-bayes demo --report report.html

test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup -m "$(MARKS)"

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The API reference, from the docstrings. Any warning is an error.
api: .venv/dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs/api build/api

# Installs the committed code as a new user would, on the newest dependencies. It downloads about 3 GB.
newest:
	bash .ci/newest

# Rewrites the notebooks' outputs.
notebooks: .venv/dev
	PATH=$(CURDIR)/$(BIN):$$PATH jupyter execute --inplace notebooks/*.ipynb

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit("sca_bayes needs Python 3.11 or later." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ .venv/base
