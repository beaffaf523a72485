# Each target sets up what it needs. To choose the interpreter: make setup PYTHON=python3.12
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
VALIDATORS := .venv/validators/.installed
TORCH := .venv/.torch
CPU_TORCH := torch==2.13.0$(if $(filter Linux,$(shell uname)),+cpu)
# uv installs in seconds, but reads none of pip's settings. Where it fails, pip takes over.
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# The tests start hundreds of processes, each of which would compile every module anew.
unexport PYTHONDONTWRITEBYTECODE

# A test may start a whole service, so more processes than this only crowd each other.
export PYTEST_XDIST_AUTO_NUM_WORKERS ?= $(shell $(PYTHON) -c \
	"import os; print(min(4, len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count()))")

.DEFAULT_GOAL := help
.PHONY: help system test-system setup examples demo test test-fast test-big test-installs lint docs fuzz fuzz-api chaos bench bench-fleet bench-functions bench-heavy bench-detect bench-track bench-load bench-photo bench-page bench-results bench-search bench-space bench-nights bench-scale

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

setup: system $(INSTALLED) $(TORCH) ## Install missing system packages, and Skerry into .venv

examples: examples/photos/coffee.png examples/classify/resnet18.onnx ## Fetch the examples' photos and model

demo: setup examples/photos/coffee.png ## Start the service, detect the objects in five photos, draw them and stop
	@$(BIN)/python examples/demo.py

test: test-system ## Run the tests; ARGS goes to pytest
	@$(MAKE) --no-print-directory --silent --jobs 2 setup $(VALIDATORS)
	$(BIN)/python -m pytest -n auto --dist worksteal $(ARGS)

test-fast: $(INSTALLED) ## Run a sample of the tests that need no server; ARGS=PATH runs all of them there
	$(BIN)/python -m pytest -n auto --dist worksteal --fast $(or $(ARGS),--sample)

test-big: setup test-system ## Run the checks on real models, and the long simulations; ARGS goes to pytest
	@PYTHON="$(PYTHON)" sh deploy/install-system-packages.sh firefox
	$(PIP) --no-deps timm sentencepiece trackeval
	$(BIN)/python -m pytest --big $(ARGS)

test-installs: setup examples ## Run real jobs from the wheel, with the newest and the lowest dependencies
	$(BIN)/python -m pytest -n auto --dist loadgroup tests/system/install/test_installs.py $(ARGS)

lint: setup ## Check style, types and import layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup ## Regenerate the reference pages, and build the site into build/site
	$(BIN)/python -m docs.tools.generate
	$(BIN)/python -m tests.worker.graph.test_op_contracts
	$(BIN)/zensical build --strict --clean

fuzz: setup ## Fuzz each graph reader for ten minutes; ARGS may give --seconds and --seed
	$(BIN)/python -m tests.system.fuzz.readers json $(ARGS)
	$(BIN)/python -m tests.system.fuzz.readers blob $(ARGS)

fuzz-api: setup ## Run Schemathesis over every route; ARGS may give --examples and --seed
	$(BIN)/python -m tests.system.fuzz.http_api $(ARGS)

chaos: setup test-system ## Check jobs' rows through 200 faults; ARGS may give --faults, --fleets and --seed
	$(BIN)/python -m tests.system.chaos.long $(ARGS)

bench-scale: setup test-system ## Run 100,000 and 1,000,000 items
	$(BIN)/python -m benchmarks.scale $(ARGS)

bench-fleet: setup test-system ## Measure what chunks, 250 workers and a retry cost; ARGS may give --against CHECKOUT
	$(BIN)/python -m benchmarks.fleet $(ARGS)

bench-space: setup test-system ## Measure what a run and a rerun of 100,000 files add to each database
	$(BIN)/python -m benchmarks.space $(ARGS)

bench-nights: setup test-system ## Measure size and queries over 365 nights of a schedule that keeps 30 days
	$(BIN)/python -m benchmarks.nights $(ARGS)

bench-results: setup test-system ## Query and export a million rows; ARGS=--postgres uses it
	$(BIN)/python -m benchmarks.results $(ARGS)

bench-search: setup test-system ## Store and search a million embeddings, and find duplicates; ARGS may give --only, --scale and --postgres
	$(BIN)/python -m benchmarks.search $(ARGS)

bench-page: setup test-system ## Open every view of the web page on jobs of a million rows; ARGS may give --only and --postgres
	$(BIN)/python -m benchmarks.page $(ARGS)

bench-functions: setup ## Measure what a trivial skerry.function costs beside a built-in op
	$(BIN)/python -m benchmarks.functions $(ARGS)

bench-heavy: setup test-system ## Measure memory with 2,000 boxes a row; ARGS=--postgres uses it
	$(BIN)/python -m benchmarks.heavy_rows $(ARGS)

bench-load: setup test-system ## Have 50 clients submit and poll for a minute; ARGS=--postgres uses it
	$(BIN)/python -m benchmarks.load $(ARGS)

bench-photo: setup test-system ## Time one photo in one request, idle and beside a batch
	$(BIN)/python -m benchmarks.photo $(ARGS)

bench-gpu: ## Time photos and videos on an NVIDIA GPU, in an environment that has PyTorch for it
	$(BIN)/python -m benchmarks.gpu $(ARGS)

bench-detect: setup ## Race detect against transformers' pipeline, on the photos under SKERRY_TEST_TRUTH
	$(BIN)/python -m benchmarks.detect $(ARGS)

bench-track: setup ## Measure tracking's share of a detection job, and its memory over an hour of video
	$(BIN)/python -m benchmarks.track $(ARGS)

bench: setup examples ## Race Skerry against its peers; ARGS may give --only, --rounds and --scale
	$(BIN)/python -m benchmarks.peers $(ARGS)

system:
	@PYTHON="$(PYTHON)" sh deploy/install-system-packages.sh

test-system: | system
	@PYTHON="$(PYTHON)" sh deploy/install-system-packages.sh \
		opencl opencl_loader postgres pgbouncer curl iproute chromium

$(VALIDATORS): deploy/install-validators.sh
	@sh $< $(@D)
	@touch $@

# Only a CPU build: on Linux, PyPI's own brings gigabytes of CUDA. One that is there already stays.
$(TORCH): | $(INSTALLED)
	@$(BIN)/python -c 'import torch' 2>/dev/null || { echo "Installing PyTorch's CPU build."; \
		$(PIP) --no-compile $(CPU_TORCH) 2>/dev/null \
		|| $(PIP) --no-compile $(CPU_TORCH) --extra-index-url https://download.pytorch.org/whl/cpu; } \
		&& touch $@ \
		|| echo "No CPU build of PyTorch was found, so only ONNX and OpenVINO models will run."

$(INSTALLED): pyproject.toml
	@echo "Installing Skerry and its libraries into .venv."
	@$(PYTHON) -c "import ensurepip" 2>/dev/null || $(MAKE) --no-print-directory system
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev]' || $(PIP) --editable '.[dev]'
	@touch $@

examples/photos/coffee.png: examples/photos.py | $(INSTALLED)
	$(BIN)/python $<

examples/classify/resnet18.onnx: examples/classify/resnet18.py | $(INSTALLED)
	$(BIN)/python $<
