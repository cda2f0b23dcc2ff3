WINDOWS := $(filter Windows_NT,$(OS))
PYTHON ?= $(if $(WINDOWS),python,python3)
VENV ?= .venv
BIN := $(VENV)/$(if $(WINDOWS),Scripts,bin)
READY := $(VENV)/.ready
CONSTRAINTS ?= constraints.txt
PIP := $(BIN)/python -m pip
PYTEST := $(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal
export PYTHONUTF8 = 1
export ORT_DISABLE_TELEMETRY = 1

# PyPI's torch for Linux brings 3 GB of CUDA. Take the CPU build, unless there is an NVIDIA GPU or
# pip has been pointed at other sources. `make TORCH_INDEX=` always takes pip's own choice.
TORCH_INDEX ?= $(shell test "$$(uname)" = Linux && ! command -v nvidia-smi >/dev/null && \
	! $(PYTHON) -m pip config list 2>/dev/null | grep -qE 'index-url|find-links' && \
	echo https://download.pytorch.org/whl/cpu)

# The folder with onnxruntime's include/ and lib/. The default is fetched from conda-forge.
ONNXRUNTIME_ROOT ?= build/onnxruntime

.PHONY: demo test test-all test-oldest lint results cards cpp cpp-demo mcu-demo

demo: $(READY)  ## Adapt the Go2 and the ant to a maze each, and draw their paths.
	$(BIN)/python examples/demo.py

test: $(READY) build/oldest-onnxruntime
	$(PYTEST) -m "not slow"

test-all: $(READY) build/oldest-onnxruntime  ## With every slow case, and a smoke run of each benchmark.
	$(PYTEST)

test-oldest: build/oldest.txt  ## The tests, on the oldest versions that pyproject.toml allows.
	$(MAKE) test-all VENV=build/oldest-venv CONSTRAINTS=$<

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

results: $(READY)  ## Measure the scores again: all, or ONLY=NAME. Takes JOBS=N and GO2_XML=PATH.
	$(BIN)/python benchmarks/measure $(ONLY) $(if $(JOBS),--jobs $(JOBS)) $(if $(GO2_XML),--go2-xml $(GO2_XML))

cards: $(READY)  ## Regenerate the cards and the manual's tables from the results files.
	$(BIN)/python benchmarks/measure --tables

cpp: $(ONNXRUNTIME_ROOT)  ## Build the C++ control loop.
	cmake -S examples/cpp -B build/cpp -U 'ONNXRUNTIME_*' -DCMAKE_BUILD_TYPE=Release \
		-DONNXRUNTIME_ROOT="$(abspath $(ONNXRUNTIME_ROOT))"
	cmake --build build/cpp

cpp-demo: cpp $(READY)  ## Run it in closed loop with the simulated ant.
	$(BIN)/python examples/cpp/simulate.py build/cpp/control_loop $(if $(PERIOD),--period $(PERIOD))

mcu-demo: $(READY)  ## Run the C controllers on an emulated Cortex-M4, in closed loop.
	$(BIN)/python examples/mcu/simulate.py

build/oldest-onnxruntime: | $(READY)  # The oldest that we support, for one test.
	$(PIP) install --quiet --no-deps --target $@ \
		'onnxruntime==1.19.*; python_version < "3.13"' 'onnxruntime==1.24.*; python_version >= "3.13"'

build/oldest.txt: pyproject.toml
	mkdir -p build
	sed -nE 's/^(    |go2 = \[|ros = \[|view = \[)"([A-Za-z-]*)>=([0-9.]*).*/\2==\3/p' $< > $@

build/onnxruntime:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set ONNXRUNTIME_ROOT."; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge 'onnxruntime-cpp=*=*cpu'

$(READY): pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv $(VENV)
	$(if $(TORCH_INDEX),$(PIP) install --quiet --constraint $(CONSTRAINTS) --index-url $(TORCH_INDEX) torch)
	$(PIP) install --quiet --constraint $(CONSTRAINTS) --editable ".[dev]"
	touch $@
