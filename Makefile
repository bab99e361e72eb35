PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

# Python compiles the few modules of the frameworks that get imported, so pip need not compile all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all choose-slow test-pythons test-oldest-jax test-newest-jax lint bench clean

demo: $(VENV)/has-jax
	$(BIN)/python examples/newton.py
	$(BIN)/python examples/calibration.py

# Not `python -m pytest`: that puts the checkout on the path, where `transformers` is ours.
test: $(VENV)/has-dev
	$(BIN)/pytest -n 2 --dist loadfile -m 'not slow'

test-all: test
	$(BIN)/pytest -n 2 --dist loadfile -m slow

choose-slow: $(VENV)/has-dev
	$(BIN)/python tests/support/choose_slow.py

# The tests that need no framework, on each other supported Python that is installed.
test-pythons:
	bash .ci/other-pythons

test-oldest-jax:
	bash .ci/oldest-jax

test-newest-jax:
	bash .ci/newest-jax

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/has-dev
	$(BIN)/python benchmarks/run.py

clean:
	rm -rf .venv .venv-* build *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --editable '.[$*]'
	touch $@
