VENV ?= .venv
CONSTRAINTS := constraints.txt
TEST_EXTRA := dev
TESTS := test

ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(VENV)/Scripts
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif

.PHONY: demo test test-slow test-floors lint docs bench trading-peers

demo: $(VENV)/.installed
	$(BIN)/backfold demo --out demo --prefect

test: $(VENV)/.installed-$(TEST_EXTRA)
	$(BIN)/python -m compileall -q -x scaffold/examples pipeline flows
	$(BIN)/pytest -n 3 -m "not slow"

test-slow: $(VENV)/.installed-$(TEST_EXTRA)
	$(BIN)/pytest -n 3 -m slow

# A second Python, the newest scikit-learn, and the oldest allowed release of every other dependency.
# With TESTS=test-slow, it runs the slow tests.
test-floors: PYTHON = python3.13
test-floors:
	$(MAKE) $(TESTS) PYTHON="$(PYTHON)" VENV=.venv-floors CONSTRAINTS=constraints-floors.txt TEST_EXTRA=test

lint: $(VENV)/.installed-dev docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

# The API reference, in build/reference/index.html. A warning is an error.
docs: $(VENV)/.installed-dev
	rm -rf docs/reference/generated build/reference
	$(BIN)/sphinx-build --quiet --fail-on-warning docs/reference build/reference

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks

trading-peers: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.trading_peers

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml $(CONSTRAINTS) | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet -c $(CONSTRAINTS) -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml $(CONSTRAINTS) | $(VENV)/pyvenv.cfg
	$(BIN)/pip install --quiet -c $(CONSTRAINTS) -e ".[$*]"
	touch $@
