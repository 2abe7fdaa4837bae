PYTHON ?= python3
BIN := .venv/bin
RUNNABLE := .venv/.runnable
READY := .venv/.installed
CONVERTER := .venv/litert-torch/.installed
# A variable, because commas written in a call would part its arguments.
EXTRAS := dev,ray,benchmarks,litert,openvino,ncnn,coreml
SITE := import sysconfig; print(sysconfig.get_path("purelib"))
export ARCHFRONT_DATA ?= $(abspath ../shared/data)

.PHONY: install search test test-slow lint

install: $(READY) $(CONVERTER)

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

# litert-torch needs older libraries than the lock has. Its environment holds those, and borrows torch and the rest.
$(CONVERTER): $(READY) requirements-litert-torch.lock
	$(BIN)/python -m venv --clear --without-pip $(@D)
	$(BIN)/python -c '$(SITE)' > "$$($(@D)/bin/python -c '$(SITE)')/borrowed.pth"
	$(@D)/bin/python -m pip install --quiet --no-compile --no-deps --requirement requirements-litert-torch.lock
	touch $@

search: $(RUNNABLE)
	$(BIN)/archfront search $(ARGS)

# Tests of one file share their searches, and two processes with a thread each beat one with two.
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -m 'not slow' --numprocesses 2 --dist loadfile $(ARGS)

test-slow: $(READY) $(CONVERTER)
	$(BIN)/pytest -m slow $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
