PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin

OLDEST = build/oldest
# The tests that lean most on the dependencies.
QUICK_TESTS = tests/learners tests/scoring tests/features tests/io tests/model/test_stored.py \
	tests/search/test_storage.py tests/test_resamplers.py tests/test_manual.py
PYTEST = pytest --numprocesses 2 --dist loadfile

.PHONY: demo test test-oldest lint docs

demo: $(VENV)/.installed
	mkdir -p build
	$(BIN)/python examples/make_data.py build/payments.csv
	$(BIN)/autoimb fit build/payments.csv --target fraud --time-budget 10 --out build/model.joblib
	$(BIN)/autoimb predict build/model.joblib build/payments.csv --keep payment_id --out build/predictions.csv
	head -n 4 build/predictions.csv

test: $(VENV)/.installed-dev
	$(BIN)/$(PYTEST)

# The lower bound of every dependency.
test-oldest: $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip install --quiet --python $(OLDEST) --resolution lowest-direct --editable '.[dask,onnx,test]'
	$(OLDEST)/bin/$(PYTEST) $(QUICK_TESTS)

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
	$(BIN)/python -m pip install --quiet --editable '.[dask,onnx,test,dev]'
	touch $@ $(VENV)/.installed
