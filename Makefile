# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test quick lint docs bench

demo: .venv/.product
	$(BIN)/goldseam demo

# Three workers keep two cores busy, since many tests wait for a server.
test: .venv/.tools
	$(BIN)/pytest -n 3 --dist loadgroup $(PYTEST_OPTIONS)

# The loading core, and every other test that needs no whole project.
quick: .venv/.tools
	$(BIN)/pytest -n 2 -m "(core or not project) and not (spark or browser or server or slow)" $(PYTEST_OPTIONS)

lint: .venv/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.tools
	$(BIN)/python -m scripts.reference

bench: .venv/.tools
	$(BIN)/python -m benchmarks $(BENCH_OPTIONS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Goldseam needs Python 3.11 or newer.")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	$(BIN)/python -m compileall -q src
	@touch $@

.venv/.tools: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[dev]"
	$(BIN)/python -m compileall -q src
	@touch $@ .venv/.product
