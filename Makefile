PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 3 --dist worksteal

.PHONY: help demo test test-slow test-all lint tools sql bench chaos image-check

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

demo: .venv-demo/installed ## watch a real worker sweep sample data; needs only Python 3.11+
	@PYTHONDONTWRITEBYTECODE= .venv-demo/bin/ebbtide demo

test: lint ## lint, types and the everyday tests; needs only Debian's packages and pip
	@scripts/install-tools postgresql redis-server pgbouncer openssl
	$(PYTEST) -m 'not slow'

test-slow: .venv/installed tools ## the full matrix, real programs, a browser, chaos, packaging and the cluster
	@scripts/install-programs
	$(PYTEST) -m slow

test-all: test test-slow ## both tiers

lint: .venv/installed ## style, types, imports and dead code
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/check-dialects
	$(BIN)/vulture

tools: ## install every server that the tests start, or say what to install
	@scripts/install-tools

sql: .venv/installed ## write docs/sql again, after a change to a layout or to the transaction
	@scripts/install-tools postgresql
	$(BIN)/python -m tests.support.sql_files

bench: .venv/installed ## measure speed and memory on a throwaway PostgreSQL
	@scripts/install-tools postgresql redis-server
	$(BIN)/python -m bench

chaos: .venv/installed ## break servers and workers under load, then check the data
	@scripts/install-tools postgresql redis-server
	$(BIN)/python -m chaos

image-check: .venv/installed ## build the image with buildah, as root, and run it; BASE=... replaces its base
	@scripts/install-tools postgresql
	BASE=$(BASE) $(BIN)/pytest tests/deploy/check_image.py

.venv/bin/pip .venv-demo/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "ebbtide needs Python 3.11 or newer. Name one: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(@:/bin/pip=)

.venv-demo/installed: pyproject.toml constraints.txt | .venv-demo/bin/pip
	@echo "Installing ebbtide into .venv-demo; this happens once."
	@.venv-demo/bin/pip install -qq --no-compile --constraint constraints.txt --editable .
	@touch $@

.venv/installed: pyproject.toml constraints.txt | .venv/bin/pip
	$(BIN)/pip install -qq --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
		--constraint constraints.txt --build-constraint constraints.txt --editable '.[dev]'
	@touch $@
