PYTHON ?= python3
VENV ?= .venv
# Tests spend much of their time waiting for a control plane, so this suits two cores.
TEST_WORKERS ?= 3
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint .ci/constraints.txt

.PHONY: demo quick test test-long lint bench clean

demo: $(VENV)/.runtime
	$(BIN)/kube-extender demo

# Compiled first, because the tests start the command hundreds of times.
test: $(VENV)/.dev
	$(BIN)/python -m compileall -q extender
	$(BIN)/pytest --numprocesses $(TEST_WORKERS) --dist worksteal $(PYTEST_ARGS)

quick: lint
	$(MAKE) test PYTEST_ARGS="tests/unit tests/release"

test-long:
	$(MAKE) test PYTEST_ARGS="-m long"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.one_pod
	$(BIN)/python -m benchmarks.startup
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.claims
	$(BIN)/python -m benchmarks.teams
	$(BIN)/python -m benchmarks.stalls
	$(BIN)/python -m benchmarks.connections
	$(BIN)/python -m benchmarks.extremes
	$(BIN)/python -m benchmarks.planning
	$(BIN)/python -m benchmarks.gangs
	$(BIN)/python -m benchmarks.agreement
	$(BIN)/python -m benchmarks.claim_agreement
	$(BIN)/python -m benchmarks.lifecycles
	$(BIN)/python -m benchmarks.fleets
	$(BIN)/python -m benchmarks.ui
	$(MAKE) test-long
	$(BIN)/python -m benchmarks.soak

clean:
	rm -rf $(VENV) .tools

$(VENV)/.runtime: pyproject.toml .ci/constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.runtime
	$(PIP_INSTALL) --editable '.[dev]'
	touch $@
