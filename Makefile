PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow lint bench trading-peers

demo: $(VENV)/.installed
	$(BIN)/backfold demo --out demo --prefect

test: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q -x scaffold/examples pipeline flows
	$(BIN)/pytest -n 3 -m "not slow"

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -n 3 -m slow

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks

trading-peers: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks.trading_peers

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e '.[$*]'
	touch $@
