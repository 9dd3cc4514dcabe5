PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Python compiles the modules that are used, which is far fewer than pip would.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench

demo: $(VENV)/.dask-ml
	$(BIN)/daskseed demo

# Many tests wait for a cluster, so a third process keeps two cores busy. Idle BLAS threads must not spin meanwhile.
test: $(VENV)/.dev
	OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -n 3 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python examples/benchmarks/run.py $(ARGS)

# Installs the extra that the target is named after.
$(VENV)/.%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --editable ".[$*]"
	touch $@
