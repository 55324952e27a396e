PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
READY := $(VENV)/.ready
DEVICE ?=
# docs/install.md explains these two.
PINS ?= constraints.txt
TORCH_INDEX ?=
EXTRAS := dev
# And docs/site.md these.
REPOSITORY :=
URL :=
LESSONS ?= notebooks/*.ipynb
ifneq ($(DEVICE),)
export AUTOGRAD_PITFALLS_DEVICE := $(DEVICE)
endif
export PATH := $(BIN):$(PATH)
# Container images often set it, and then every kernel compiles the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab test site site-test hosted frameworks lint outputs tables bench matrix history resolve

lab: $(VENV)/.installed  ## copy the lessons to my-lessons/ and open them in JupyterLab
	"$(BIN)/autograd-pitfalls" lab $(ARGS)

test: $(READY)  ## run every lesson and test; DEVICE=cuda runs them on a GPU
	"$(BIN)/python" -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

# Apart, because what they bring changes torch itself: with opt_einsum, einsum builds other graphs.
frameworks:  ## the diagnoser's cases that import Lightning, transformers and the like
	$(MAKE) test VENV=.venv-frameworks EXTRAS=test,frameworks ARGS='tests/test_cases.py -m frameworks $(ARGS)'

site: $(READY) node_modules/.package-lock.json  ## the website and slides, in build/site/; see docs/site.md
	"$(BIN)/python" tools/build_site.py --repository "$(REPOSITORY)" --url "$(URL)"

site-test: site  ## drive its pages and decks in Chromium
	$(MAKE) test ARGS='tests/test_site.py -m site $(ARGS)'

hosted: $(READY)  ## its notebooks under an old Jupyter, like Colab's; needs micromamba, mamba or conda
	"$(BIN)/python" tools/hosted.py $(ARGS)

lint: $(READY) node_modules/.package-lock.json  ## ruff, mypy and ESLint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	node_modules/.bin/eslint --max-warnings 0 .

outputs: $(READY)  ## rerun lessons and store their outputs; LESSONS=... picks some
	"$(BIN)/python" tools/outputs.py $(LESSONS)

tables: $(READY)  ## rewrite the tables that are made from the lessons' facts
	"$(BIN)/python" tools/tables.py

bench: $(READY)
	"$(BIN)/python" benchmarks/pictures.py
	"$(BIN)/python" benchmarks/stepper.py
	OMP_NUM_THREADS=1 "$(BIN)/python" benchmarks/diagnoser.py
	"$(BIN)/python" benchmarks/lessons.py

matrix:  ## the suite on the oldest and newest torch; needs micromamba, mamba or conda
	$(PYTHON) tools/matrix.py $(ARGS)

history: $(READY)  ## the case studies' version tables, on the real old releases; needs the same
	"$(BIN)/python" tools/history.py

resolve: $(READY)  ## check that the pins resolve on other Pythons and systems
	$(call install,--quiet uv)
	"$(BIN)/python" tools/resolve.py

# Only PINS= lifts the pins: a retry without them would turn a network failure into other versions.
define install
@"$(BIN)/python" tools/pins.py $(PINS) > "$(VENV)/pins.txt"
@echo 'pip install --constraint $(VENV)/pins.txt $(1)'
@"$(BIN)/python" -m pip install --constraint "$(VENV)/pins.txt" $(1) || { echo "$(ADVICE)" >&2; exit 1; }
endef
ADVICE := If pip reports a conflict or no matching version, see Machines in docs/install.md.

# Learners need less than developers, and a room has only so much bandwidth.
$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed. Name one: make PYTHON=python3.12")'
	test -x "$(BIN)/pip" || $(PYTHON) -m venv "$(VENV)"
ifneq ($(TORCH_INDEX),)
	$(call install,--no-deps --index-url "$(TORCH_INDEX)" torch)
endif
	$(call install,--editable .)
	@touch "$@"

$(READY): $(VENV)/.installed
	$(call install,--editable ".[$(EXTRAS)]")
	@touch "$@"

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
