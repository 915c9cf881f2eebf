PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint local-model

demo: .venv/.core  ## run an example loop under the decorator and print its timeline
	@$(BIN)/python examples/demo.py

test: .venv/.dev  ## the test suite: no key, no network, no model
	$(BIN)/python -m pytest -q -n auto

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

local-model:  ## serve SmolLM3-3B on loopback; see docs/local-model.md
	$(PYTHON) scripts/local_model.py $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "memagent needs Python 3.11 or newer; pass PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	@touch $@ .venv/.core
