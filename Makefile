PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
export ARCHFRONT_DATA ?= $(abspath ../shared/data)

.PHONY: install search test test-slow lint

install: $(READY)

# The lock is a list of constraints, so CUDA's packages are installed only where torch asks for them.
$(READY): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock --editable '.[dev,ray,benchmarks]'
	touch $@

search: $(READY)
	$(BIN)/archfront search $(ARGS)

test: $(READY)
	$(BIN)/pytest -m 'not slow' $(ARGS)

test-slow: $(READY)
	$(BIN)/pytest -m slow $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
