PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-gpu lint bytecode bench test-oldest test-newest

# The report on examples/: on the real GPU if there is one, else on a simulated one.
demo: $(VENV)/demo-installed
	@if $(BIN)/python -c 'import gpuprobe; assert gpuprobe.devices()' 2>/dev/null; then :; else \
		echo 'No GPU was found, so this runs on a simulated one.'; \
		export GPUPROBE_SIMULATE=1x24GiB; \
	fi; \
	$(BIN)/pytest examples --gpu-report --gpu-leaks=warn

test: lint bytecode
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup

# The tests that use the real GPU where there is one, and the stand-in driver elsewhere.
test-gpu: $(VENV)/dev-installed
	$(BIN)/pytest -m gpu

# As an installed package has it. With PYTHONDONTWRITEBYTECODE, every process would compile gpuprobe anew.
bytecode: $(VENV)/dev-installed
	$(BIN)/python -m compileall -q src

lint: $(VENV)/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: bytecode
	$(BIN)/pip install --quiet nvitop
	$(BIN)/python benchmarks/run.py $(ONLY)

# The built wheel, on the ends of the supported versions. Lightning's tests run with EXTRA=lightning.
test-oldest: PYTHON = python3.10
test-oldest: CONSTRAINTS = --constraint .ci/oldest.txt
test-oldest test-newest:
	$(PYTHON) -m venv --clear $(VENV)-$@
	$(VENV)-$@/bin/pip install --quiet $(CONSTRAINTS) '.[test,test-cuda]' $(if $(EXTRA),'.[lightning]' lightning)
	$(VENV)-$@/bin/pytest -n auto --maxprocesses 4 --dist loadgroup $(TESTS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable . pytest
	@touch $@

$(VENV)/dev-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@
