PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
export ORT_DISABLE_TELEMETRY = 1

.PHONY: demo test lint cards

demo: $(READY)  ## Adapt to a test maze and draw the ant's paths.
	$(BIN)/python examples/demo.py

test: $(READY)
	$(BIN)/python -m pytest -q

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

cards: $(READY)  ## Regenerate MODEL_CARDS.md and the bundled cards.
	$(BIN)/python -m option_zoo.storage.catalogue

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
