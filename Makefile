PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
READY := $(VENV)/.ready
DEVICE ?=
LESSONS ?= notebooks/*.ipynb
ifneq ($(DEVICE),)
export AUTOGRAD_PITFALLS_DEVICE := $(DEVICE)
endif
export PATH := $(BIN):$(PATH)

.PHONY: lab test lint outputs bench

lab: $(READY)  ## open the lessons in JupyterLab
	"$(BIN)/jupyter" lab notebooks $(ARGS)

test: $(READY)  ## run every lesson and test; DEVICE=cuda runs them on a GPU
	"$(BIN)/python" -m pytest -n auto --maxprocesses 4 $(ARGS)

lint: $(READY)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

outputs: $(READY)  ## rerun lessons and store their outputs; LESSONS=... picks some
	"$(BIN)/python" tools/outputs.py $(LESSONS)

bench: $(READY)
	"$(BIN)/python" benchmarks/pictures.py
	"$(BIN)/python" benchmarks/stepper.py
	"$(BIN)/python" benchmarks/lessons.py

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --constraint constraints.txt --editable ".[dev]"
	@touch "$@"
