PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
export ORT_DISABLE_TELEMETRY = 1

# The folder with onnxruntime's include/ and lib/. The default is fetched from conda-forge.
ONNXRUNTIME_ROOT ?= build/onnxruntime

.PHONY: demo test lint cards cpp cpp-demo

demo: $(READY)  ## Adapt to a test maze and draw the ant's paths.
	$(BIN)/python examples/demo.py

test: $(READY) build/oldest-onnxruntime
	$(BIN)/python -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

cards: $(READY)  ## Regenerate MODEL_CARDS.md and the bundled cards.
	$(BIN)/python -m option_zoo.storage.catalogue

cpp: $(ONNXRUNTIME_ROOT)  ## Build the C++ control loop.
	cmake -S examples/cpp -B build/cpp -U 'ONNXRUNTIME_*' -DCMAKE_BUILD_TYPE=Release \
		-DONNXRUNTIME_ROOT="$(abspath $(ONNXRUNTIME_ROOT))"
	cmake --build build/cpp

cpp-demo: cpp $(READY)  ## Run it in closed loop with the simulated ant.
	$(BIN)/python examples/cpp/simulate.py build/cpp/control_loop $(if $(PERIOD),--period $(PERIOD))

build/oldest-onnxruntime: | $(READY)  # The oldest that we support, for one test.
	$(BIN)/python -m pip install --quiet --no-deps --target $@ 'onnxruntime==1.24.*'

build/onnxruntime:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set ONNXRUNTIME_ROOT."; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge 'onnxruntime-cpp=*=*cpu'

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
