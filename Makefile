PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PEER := $(VENV)/peer
OLD_ANSIBLE := $(VENV)/ansible-2.14
OLD_SQLITE := $(VENV)/sqlite-3.34
# Loaded second, for two functions that Python links to, 3.34 lacks, and the harness does not call.
OWN_SQLITE = $(shell /sbin/ldconfig -p | awk '/libsqlite3.so.0 / { print $$NF; exit }')
READERS := $(VENV)/readers
MODELS := .models
# pytest exits 5 if it selects no test, and ARGS may well select none of one kind.
MAY_BE_EMPTY = $(if $(ARGS),|| test $$? = 5)

.PHONY: help install demo test test-quick test-vm test-slow test-old-sqlite lint check-install check-checklist check-model bench bench-coverage bench-evidence bench-fleet bench-history bench-import bench-night bench-rollback bench-scaling bench-scenarios bench-slicing lab lab-image fixtures

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile

install: $(VENV)/.installed ## Install into .venv, for this user.

demo: install ## Show the main job on the fixtures.
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh fixtures/openscap/demo.sh

test: $(OLD_ANSIBLE)/bin/ansible-playbook ## Run the quick tests and then, if they pass, the VM tests.
	$(MAKE) test-quick
	$(MAKE) test-vm

test-quick: $(VENV)/.dev ## Run the tests that need no VM. Those that need a missing program skip, and name it.
	$(BIN)/pytest -n auto --dist worksteal -m 'not vm' $(ARGS) $(MAY_BE_EMPTY)

test-vm: $(VENV)/.dev ## Run the tests that need a VM, on two VMs.
	$(BIN)/pytest -n 2 --dist loadgroup -m 'vm and not slow' $(ARGS) $(MAY_BE_EMPTY)

test-slow: $(VENV)/.dev $(OLD_ANSIBLE)/bin/ansible-playbook ## Run the VM tests that CI has no time for.
	$(BIN)/pytest -n 2 --dist loadgroup -m slow $(ARGS)

test-old-sqlite: $(VENV)/.dev $(OLD_SQLITE)/lib/libsqlite3.so.0 ## Test the store on RHEL 9's SQLite. Needs micromamba.
	export LD_PRELOAD="$(CURDIR)/$(OLD_SQLITE)/lib/libsqlite3.so.0 $(OWN_SQLITE)" && \
	$(BIN)/python -c 'import sqlite3; assert sqlite3.sqlite_version_info[:2] == (3, 34)' && \
	$(BIN)/pytest -n 2 -k 'not postgresql' tests/store tests/evaluator/test_delivery.py tests/reports/test_run.py $(ARGS)

lint: $(VENV)/.dev ## Run ruff, mypy and import-linter.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-install: $(VENV)/.dev ## Run the demo outside the checkout, from a wheel and from a git URL.
	sh .ci/check-install $(BIN)/python

check-checklist: $(VENV)/.dev $(READERS)/node_modules/.bin/saf ## Have SAF and STIG Manager read checklists. Needs micromamba.
	HARNESS_READERS=$(READERS) $(BIN)/pytest -s tests/export/check_readers.py $(ARGS)

check-model: $(VENV)/.dev $(MODELS)/smollm2.gguf ## Run chat against a real small model. Needs llama-server.
	HARNESS_GGUF=$(MODELS)/smollm2.gguf $(BIN)/pytest -s tests/models/check_chat.py $(ARGS)

bench: $(VENV)/.dev $(PEER)/bin/oscap-report ## Measure evaluate against oscap-report. ARGS names the results file.
	$(BIN)/python -m compileall -q harness
	PATH="$(CURDIR)/$(PEER)/bin:$$PATH" $(BIN)/python -m tests.benchmarks.evaluate $(ARGS)

bench-coverage: $(VENV)/.dev ## Count the rules whose programs we cannot ask. ARGS are a data stream and a profile.
	$(BIN)/python -m tests.benchmarks.coverage $(ARGS)

bench-evidence: $(VENV)/.dev ## Measure the memory of export evidence for 3 and 31 hosts. ARGS names an ARF.
	$(BIN)/python -m tests.benchmarks.evidence $(ARGS)

bench-fleet: $(VENV)/.dev ## Measure the memory of apply for 10 and 50 root folders, of which one fails.
	$(BIN)/python -m tests.benchmarks.fleet

bench-history: $(VENV)/.dev ## Measure the commands on a history of 100,000 attempts.
	$(BIN)/python -m tests.benchmarks.history $(ARGS)

bench-import: $(VENV)/.dev ## Measure the import of 200 scans, and their page in Chromium. ARGS names an ARF.
	$(BIN)/python -m compileall -q harness
	$(BIN)/python -m tests.benchmarks.scans $(ARGS)

bench-night: $(VENV)/.dev ## Compare a run with oscap --remediate. ARGS are the flags of `lab up`, or --root DIR.
	$(BIN)/python -m compileall -q harness
	$(BIN)/python -m tests.benchmarks.night $(ARGS)

bench-rollback: $(VENV)/.dev ## Roll back each step of a plan, and compare the host. ARGS=--help says how.
	$(BIN)/python -m tests.benchmarks.rollback $(ARGS)

bench-scaling: $(VENV)/.dev ## Measure a run with ten times the rules, and with ten times the files.
	$(BIN)/python -m tests.benchmarks.scaling $(ARGS)

bench-scenarios: $(VENV)/.dev ## Measure derive on spoilt settings. ARGS are a data stream and a profile.
	$(BIN)/python -m tests.benchmarks.scenarios $(ARGS)

bench-slicing: $(VENV)/.dev ## Compare sliced and full scans on a lab VM.
	$(BIN)/python -m tests.benchmarks.slicing $(ARGS)

lab: install ## Build and boot the disposable VM in .lab.
	$(BIN)/harness lab up

lab-image: $(VENV)/.dev ## Build the image that the VM tests boot, unless it is cached.
	$(BIN)/python -m tests.lab_image

fixtures: ## Remake the fixtures with oscap and journalctl.
	$(PYTHON) fixtures/openscap/remake.py
	$(PYTHON) fixtures/journal/remake.py

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	$(BIN)/python -m compileall -q harness
	@touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

$(MODELS)/smollm2.gguf:
	$(PYTHON) -m venv $(MODELS)/venv
	$(MODELS)/venv/bin/pip install --quiet gguf huggingface_hub numpy safetensors
	$(MODELS)/venv/bin/python tests/models/convert.py HuggingFaceTB/SmolLM2-135M-Instruct $@.part
	mv $@.part $@

# What RHEL 9 has.
$(OLD_ANSIBLE)/bin/ansible-playbook:
	$(PYTHON) -m venv $(OLD_ANSIBLE)
	$(OLD_ANSIBLE)/bin/pip install --quiet --disable-pip-version-check 'ansible-core==2.14.*'

$(OLD_SQLITE)/lib/libsqlite3.so.0:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(OLD_SQLITE)" --channel conda-forge --no-deps sqlite=3.34.0

$(READERS)/node_modules/.bin/saf:
	micromamba create --yes --quiet --prefix "$(abspath $(READERS))" --channel conda-forge nodejs=22
	PATH="$(abspath $(READERS))/bin:$$PATH" npm install --prefix $(READERS) --no-audit --no-fund --ignore-scripts \
		@mitre/saf@1.5.3 @nuwcdivnpt/stig-manager-client-modules@1.6.7

# An environment of its own, because it installs a package named `tests`.
$(PEER)/bin/oscap-report:
	$(PYTHON) -m venv $(PEER)
	$(PEER)/bin/pip install --quiet --disable-pip-version-check openscap-report
