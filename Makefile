PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: help install demo test test-quick lint check-install bench lab fixtures

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

install: $(VENV)/.installed ## Install into .venv, for this user.

demo: install ## Show the main job on the fixtures.
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh fixtures/openscap/demo.sh

test: $(VENV)/.dev ## Run every test. Those that need a missing program skip, and name it.
	$(BIN)/pytest $(ARGS)

test-quick: $(VENV)/.dev ## Run the tests that need no VM.
	$(BIN)/pytest -n auto -m 'not vm' $(ARGS)

lint: $(VENV)/.dev ## Run ruff, mypy and import-linter.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install: $(VENV)/.dev ## Run the demo outside the checkout, from a wheel and from a git URL.
	sh .ci/check-install $(BIN)/python

bench: $(VENV)/.dev ## Measure evaluate against oscap-report. ARGS names the results file.
	$(BIN)/pip install --quiet openscap-report
	$(BIN)/python -m tests.benchmarks.evaluate $(ARGS)

lab: install ## Build and boot the disposable VM in .lab.
	$(BIN)/harness lab up

fixtures: ## Remake the fixtures with oscap and journalctl.
	for script in fixtures/*/remake.py fixtures/*/*/remake.py; do $(PYTHON) $$script || exit; done

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
