BIN := .venv/bin

.PHONY: demo test test-slow lint doc benchmark

demo: .venv/installed-demo
	$(BIN)/python doc/examples/plot_quick_start.py

test: .venv/installed-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4

test-slow: .venv/installed-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 -m slow

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

doc: .venv/installed-doc
	$(BIN)/sphinx-build --fail-on-warning doc doc/_build

benchmark: .venv/installed-benchmark
	$(BIN)/python -m benchmarks

$(BIN)/python:
	python3 -m venv .venv

# Installs the package with the extra of that name; the demo needs none.
.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".$(if $(filter demo,$*),,[$*])"
	touch $@
