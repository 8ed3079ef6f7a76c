PYTHON ?= python3
BIN := .venv/bin
# The default mode installs an import hook, which slows every start.
EDITABLE := --config-settings editable_mode=compat --editable
MODULE ?= sample_modules/tiny_lm

.PHONY: run test lint benchmark

run: .venv/installed
	@$(BIN)/hlo-inspect $(MODULE)

test: .venv/tools-installed
	JAX_PLATFORMS=cpu $(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/tools-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/python benchmarks/speed.py

# An editable install writes no bytecode, and without it every start compiles the source again.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(EDITABLE) .
	$(BIN)/python -m compileall -q inspector widgets
	touch $@

.venv/tools-installed: .venv/installed
	$(BIN)/pip install --quiet $(EDITABLE) '.[dev,stablehlo]'
	touch $@
