PYTHON ?= python3
HARNESS_PYTHON ?= 3.12
TORCH ?= torch==2.13.0
BIN := .venv/bin
PIP ?= $(BIN)/python -m pip

.PHONY: demo test test-adapters test-frameworks test-hosts test-training lint lint-adapters bench local-model

demo: .venv/.core  ## run an example loop under the decorator and print its timeline
	@$(BIN)/python examples/demo.py

test: .venv/.dev  ## the test suite: no key, no network, no model
	$(BIN)/python -m pytest -q -n auto -rfEs --ignore tests/adapters/harnesses --ignore tests/training/test_trainers.py

test-adapters: .venv-harnesses/.ready tests/node/node_modules  ## every harness for real; needs tmux and Node
	MEMAGENT_TEST_HARNESSES=1 .venv-harnesses/bin/pytest -q -n auto tests/adapters/harnesses tests/release/test_surface.py tests/test_docs.py \
		tests/adapters/hosts/test_mcp.py tests/adapters/test_proxy.py::test_the_node_sdks

test-frameworks: .venv-frameworks/.ready  ## LiteLLM, DSPy, CrewAI, Strands and ADK under the decorator
	MEMAGENT_TEST_FRAMEWORKS=1 .venv-frameworks/bin/pytest -q tests/adapters/frameworks

test-hosts: .venv/.dev tests/adapters/hosts/programs/node_modules  ## the four coding agents for real; needs Node
	MEMAGENT_TEST_HOSTS=1 $(BIN)/python -m pytest -q -n auto tests/adapters/hosts/test_real_hosts.py tests/adapters/hosts/test_real_programs.py

test-training: .venv-train/.ready  ## real steps of both trainers, with PyTorch
	.venv-train/bin/pytest -q tests/training/test_trainers.py

lint-adapters: .venv-harnesses/.ready
	.venv-harnesses/bin/mypy --cache-dir .mypy_cache/harnesses adapters examples/harnesses

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@# import-linter knows nothing of package-dir, so it gets the layout as it is installed.
	rm -rf build/layout && mkdir -p build/layout && cp -r memagent build/layout && cp -r adapters build/layout/memagent
	cd build/layout && ../../$(BIN)/lint-imports --no-cache --config ../../pyproject.toml

bench: .venv/.bench  ## measure and draw the figures of docs/results.md
	$(BIN)/python -m benchmarks $(ARGS)

local-model:  ## serve SmolLM3-3B on loopback; see docs/evaluation.md
	$(PYTHON) benchmarks/local_model.py $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "memagent needs Python 3.11 or newer; pass PYTHON=...")'
	$(PYTHON) -m venv .venv

# Harbor needs Python 3.12. uv finds one, and installs these large packages in seconds.
.venv-harnesses/.ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv venv -q --allow-existing --python '$(HARNESS_PYTHON)' .venv-harnesses
	$(BIN)/uv pip install -q --python .venv-harnesses -e '.[dev-harnesses]'
	@touch $@

.venv-frameworks/.ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python .venv-frameworks
	$(BIN)/uv pip install -q --python .venv-frameworks -e '.[dev-frameworks]'
	@touch $@

.venv-train/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-train
	.venv-train/bin/python -m pip install -q --no-compile $(TORCH) uv
	.venv-train/bin/uv pip install -q --python .venv-train -e '.[test,train]'
	@touch $@

%/node_modules: %/package.json
	cd $* && npm install --silent --no-package-lock && touch node_modules

.venv/.core: pyproject.toml | $(BIN)/python
	$(PIP) install -q -e .
	@touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(PIP) install -q -e '.[$*]'
	@touch $@ .venv/.core
