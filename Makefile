PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

# Five hospitals train a brain-tumour model on synthetic scans. See runs/demo/report.html.
demo: $(VENV)/.product
	$(BIN)/fed-lab run brain-tumor --out runs/demo

# Tests on real data run when FEDWARD_DATA names the folder that holds it. The tests' models are
# tiny, and more threads would only slow them down on a busy machine.
test: $(VENV)/.tools
	OMP_NUM_THREADS=1 $(BIN)/pytest

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Fedward beside Flower, NVFlare and plain PyTorch. See docs/speed.md.
bench: $(VENV)/.tools
	$(BIN)/python tests/bench/table.py $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/.tools: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@ $(VENV)/.product
