PYTHON ?= python3
VENV ?= .venv
SIZE ?= 1M
SEED ?= 1
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses auto --dist worksteal

# Tests start hundreds of servers, and each would otherwise compile all of its code again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint bench bench-day test-oldest-sdk

demo: $(VENV)/.server
	$(BIN)/python -m examples.demo $(ARGS)

$(VENV)/.server: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[server]'
	touch $@

$(VENV)/.dev: $(VENV)/.server
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

test: $(VENV)/.dev
	$(PYTEST) -m 'not slow' $(ARGS)

# The Collector is built first and alone, or other tests could time out while they wait for it.
test-all: test test-oldest-sdk
	$(BIN)/pytest tests/collector -k shipped_config_is_valid
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.server
	$(BIN)/python -m benchmarks --size $(SIZE) --seed $(SEED) $(ARGS)

bench-day: $(VENV)/.dev
	$(BIN)/python -m benchmarks.day $(ARGS)

# Some agent libraries still hold applications to opentelemetry-sdk 1.45. This is also a base install.
test-oldest-sdk:
	$(PYTHON) -m venv $(VENV)-oldest
	$(VENV)-oldest/bin/python -m pip install --quiet --editable . 'opentelemetry-sdk==1.45.*' pytest pytest-timeout
	$(VENV)-oldest/bin/pytest tests/sdk --confcutdir=tests/sdk
