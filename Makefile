PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint servers bench soak fuzz reference

demo: .venv/installed
	@$(BIN)/reach demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

servers:
	scripts/install-servers

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

fuzz: .venv/installed-fuzz .venv/schemathesis/bin/schemathesis
	$(BIN)/python -m fuzz $(ARGS)

reference: .venv/installed-dev
	$(BIN)/python scripts/write-reference > docs/reference.md

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@

# It needs an older jsonschema-rs than the gateway does, so it has an environment of its own.
.venv/schemathesis/bin/schemathesis: | $(BIN)/python
	$(PYTHON) -m venv .venv/schemathesis
	.venv/schemathesis/bin/pip install --quiet --disable-pip-version-check schemathesis
