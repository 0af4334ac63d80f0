PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test lint installs upgrades arm64 delivery e2e-core e2e e2e-frameworks e2e-kubeflow e2e-soak bench fields harm clients fuzz compat

demo: $(VENV)/.runtime
	$(BIN)/lwsboot local --size 3 --roll-call on --framework none -- $(BIN)/python examples/demo.py

test: $(VENV)/.dev
	$(BIN)/pytest -q -n auto --dist loadgroup

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

installs: $(VENV)/.dev
	tests/install.sh $(BIN)/python

upgrades: $(VENV)/.dev
	$(BIN)/pytest -q -n auto tests/upgrade $(ARGS)

arm64: $(VENV)/.dev
	tests/arm64.sh $(BIN)/python

delivery: $(VENV)/.dev
	tests/delivery/run.sh $(BIN) $(ARGS)

# These seven need root; docs/development.md has the details.
e2e-core: $(VENV)/.dev
	tests/e2e/run.sh core $(BIN)/pytest -q tests/e2e -m core $(ARGS)

e2e: $(VENV)/.dev
	tests/e2e/run.sh fast $(BIN)/pytest -q tests/e2e -m 'not heavy and not kubeflow and not soak' $(ARGS)

e2e-frameworks: $(VENV)/.dev
	tests/e2e/run.sh heavy $(BIN)/pytest -q tests/e2e -m heavy $(ARGS)

e2e-kubeflow: $(VENV)/.dev
	tests/e2e/run.sh kubeflow $(BIN)/pytest -q tests/e2e -m kubeflow $(ARGS)

e2e-soak: $(VENV)/.dev
	tests/e2e/run.sh core $(BIN)/pytest -q -s tests/e2e -m soak $(ARGS)

bench: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet matplotlib
	tests/e2e/run.sh fast $(BIN)/python -m benchmarks $(ARGS)

# It boots the cluster afresh, since a running one keeps the controllers that it has.
fields: $(VENV)/.dev
	tests/e2e/cluster.sh down
	trap 'tests/e2e/cluster.sh down' EXIT; tests/e2e/cluster.sh up && tests/e2e/controllers.sh up && \
	  tests/e2e/controllers.sh kubeflow && tests/e2e/cluster.sh exec $(BIN)/python -m tests.e2e.schemas

harm: $(VENV)/.dev
	JOBS=500 $(BIN)/pytest -q -n auto tests/harm $(ARGS)

clients: $(VENV)/.dev
	tests/tools/status/clients.sh $(BIN)/python

fuzz: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet atheris
	tests/fuzz/run.sh $(BIN)/python $(ARGS)

compat:
	tests/compat.sh

# Debian's Python lacks ensurepip unless python3-venv is installed; its pip can fill the environment all the same.
$(VENV)/.runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV) || { $(PYTHON) -m venv --without-pip $(VENV) && $(PYTHON) -m pip --python $(BIN)/python install pip; }
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.runtime
	$(BIN)/python -m pip install --quiet --editable '.[dev,monitor,watchdog]'
	touch $@
