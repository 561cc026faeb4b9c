# Every target does its own set-up. All that a machine needs is Python 3.11 or later, and make.
PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check
NODE_SERVERS := tests/servers/node
SUBJECTS := .venv/.ready .envs/sdk1/.ready $(if $(shell command -v npm),$(NODE_SERVERS)/node_modules/.ready)
UV := $(BIN)/uv pip install --quiet --compile-bytecode --no-deps
GUARANTEES := $(BIN)/mcproof guarantees build/junit.xml --include tests/check,tests/run,tests/real,tests/state \
	--sentences --title "What mcproof guarantees" --output docs/reference/guarantees.md
BENCHMARKS := check_speed suite_speed fuzz_speed scale scale_sandbox \
	startup http_check wrapper_check mutate_speed pytest_overhead reach reported

.PHONY: demo test lint docs guarantees check-guarantees corpus field fuzz bench lock

demo: .envs/demo/.ready
	@.envs/demo/bin/mcproof demo

# Many tests race real processes on a busy machine, so one that fails is run again, and is listed as RERUN.
test: $(SUBJECTS)
	$(BIN)/pytest -n 4 --reruns 2 -raR $(or $(ARGS),--cov --cov-report json:build/coverage.json --junitxml build/junit.xml)
	$(if $(ARGS),,$(BIN)/python tests/support/branch_floor.py build/coverage.json)

lint: .venv/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	$(BIN)/lint-imports

docs: .venv/.ready
	$(BIN)/mcproof explain --markdown > docs/reference/rules.md
	$(BIN)/python benchmarks/field.py --docs
	$(BIN)/python docs/generate.py

# Both read what the latest `make test` wrote.
guarantees: .venv/.ready
	$(GUARANTEES)

check-guarantees: .venv/.ready
	$(GUARANTEES) --check

# The property tests, for longer.
fuzz: .venv/.ready
	MCPROOF_EXAMPLES=$(or $(EXAMPLES),2000) $(BIN)/pytest -m property -n 2 --timeout 0

# What CI has no time for, and old releases with known faults, which are installed on first use.
corpus: $(SUBJECTS)
	$(BIN)/pytest -m corpus -n 2 --timeout 900 $(ARGS)

# Published servers, which are installed on first use, against the judgements of their findings.
field: .venv/.ready
	$(BIN)/python benchmarks/field.py $(ARGS)

# It ends with the table of the speed targets.
bench: .venv/.ready .envs/peers/.ready
	rm -f build/targets.md
	for script in $(or $(ARGS),$(BENCHMARKS)); do $(BIN)/python benchmarks/$$script.py || exit; done
	@echo; ! test -f build/targets.md || cat build/targets.md

lock: .venv/.ready
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras pyproject.toml requirements/dev.in -o requirements/dev.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		requirements/sdk1.in -o requirements/sdk1.txt

.envs/demo/.ready: pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .envs/demo
	.envs/demo/bin/python $(PIP) --constraint requirements/dev.txt --editable .
	touch $@

.venv/.ready: pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(PIP) --constraint requirements/dev.txt uv
	$(UV) --python $(BIN)/python --requirement requirements/dev.txt
	$(UV) --python $(BIN)/python --no-build-isolation --editable .
	$(BIN)/python -m compileall -q src
	touch $@

.envs/sdk1/.ready: requirements/sdk1.txt | .venv/.ready
	$(PYTHON) -m venv --without-pip .envs/sdk1
	$(UV) --python .envs/sdk1/bin/python --requirement $<
	touch $@

.envs/peers/.ready:
	$(PYTHON) -m venv .envs/peers
	.envs/peers/bin/python $(PIP) mcp-assert==0.12.3 mcp-fuzzer==0.7.0 mcp-rig==0.4.1
	touch $@

$(NODE_SERVERS)/node_modules/.ready: $(NODE_SERVERS)/package-lock.json
	cd $(NODE_SERVERS) && npm ci --silent --no-audit --no-fund --ignore-scripts
	touch $@
