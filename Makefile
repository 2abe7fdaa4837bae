PYTHON ?= python3
BIN := .venv/bin
RUNNABLE := .venv/.runnable
READY := .venv/.installed
# A variable, because commas written in a call would part its arguments.
EXTRAS := dev,ray,benchmarks
export ARCHFRONT_DATA ?= $(abspath ../shared/data)

.PHONY: install search test test-slow lint

install: $(READY)

# The lock is a list of constraints, so CUDA's packages are installed only where torch asks for them.
# pip would compile on one core. Like pip, this passes over libraries' files that are meant for a later Python.
define install-package
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint requirements.lock --editable '$(1)'
	$(BIN)/python -m compileall -qq -j 0 .venv/lib || true
endef

$(RUNNABLE): pyproject.toml requirements.lock
	$(call install-package,.)
	touch $@

$(READY): pyproject.toml requirements.lock
	$(call install-package,.[$(EXTRAS)])
	touch $@ $(RUNNABLE)

search: $(RUNNABLE)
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
