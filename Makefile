PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs

demo: $(VENV)/.installed
	mkdir -p build
	$(BIN)/python examples/make_data.py build/payments.csv
	$(BIN)/autoimb fit build/payments.csv --target fraud --time-budget 10 --out build/model.joblib
	$(BIN)/autoimb predict build/model.joblib build/payments.csv --keep payment_id --out build/predictions.csv
	head -n 4 build/predictions.csv

test: $(VENV)/.installed-dev
	$(BIN)/pytest

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev
	$(BIN)/mkdocs build --strict --quiet

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dask,onnx,dev]'
	touch $@ $(VENV)/.installed
