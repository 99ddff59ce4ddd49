PYTHON ?= python3
VENV ?= .venv
PEERS ?= .peers
# The tests wait on sockets half of the time, so even two cores keep four processes busy.
PARALLEL ?= -n 4 --dist worksteal
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: help run demo test test-postgresql lint dashboard benchmark-peers trial-install trial-llama trial-summary trial-clients screenshots

help:
	@echo 'make run              install and serve; flags go in ARGS="--port 9000"'
	@echo 'make demo             install, and see it work on a simulated provider'
	@echo 'make test             run the tests; options for pytest go in ARGS'
	@echo 'make test-postgresql  run those that touch the store on a throw-away PostgreSQL'
	@echo 'make lint             check style, formatting and types'
	@echo 'make dashboard        write the Grafana dashboard from its generator'
	@echo 'make benchmark-peers  install the proxies that benchmarks.speed compares us with'
	@echo 'make trial-install    install a wheel and a git URL elsewhere, and do the main job from each'
	@echo 'make trial-llama      check the prompt cache against a real llama.cpp server'
	@echo 'make trial-summary    have that server write a summary, and see it adopted'
	@echo 'make trial-clients    run Claude Code, Codex and other real clients through the proxy'
	@echo 'make screenshots      take the pictures in docs/ again, on generated traffic'

run: $(VENV)/.runtime
	$(BIN)/tierwise serve $(ARGS)

demo: $(VENV)/.runtime
	$(BIN)/tierwise demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/python -m pytest $(PARALLEL) $(ARGS)

# Naming the files spares each process the imports of all the others.
STORE_TESTS = $(shell grep -rl --include='test_*.py' pytest.mark.store tests)

test-postgresql: $(VENV)/.dev
	$(BIN)/python -m pytest $(PARALLEL) --store postgresql -m store $(STORE_TESTS) $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

dashboard: $(VENV)/.dev
	$(BIN)/python grafana/generate.py

# Each in a venv of its own. benchmarks/rig/peers.py turns off the telemetry and downloads of these very versions.
benchmark-peers: $(VENV)/.dev
	$(PYTHON) -m venv $(PEERS)/cliffcompaction
	$(PEERS)/cliffcompaction/bin/python -m pip install --quiet cliffcompaction==0.1.0
	$(PYTHON) -m venv $(PEERS)/litellm
	$(PEERS)/litellm/bin/python -m pip install --quiet 'litellm[proxy]==1.108.22'

trial-install: $(VENV)/.dev
	$(BIN)/python -m trials.install

trial-llama: $(VENV)/.trials
	$(BIN)/python -m trials.llama $(ARGS)

trial-summary: $(VENV)/.trials
	$(BIN)/python -m trials.llama_summary $(ARGS)

trial-clients: $(VENV)/.dev
	$(BIN)/python -m trials.clients $(ARGS)

screenshots: $(VENV)/.dev
	$(BIN)/python -m trials.screenshots $(ARGS)

# The target is pip, not python: a venv that failed for want of ensurepip has only the latter.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 16))' 2>/dev/null || { \
		echo "Tierwise needs Python 3.11 to 3.15, but $(PYTHON) is $$($(PYTHON) --version 2>&1 | grep '^Python' || echo missing)." >&2; \
		echo "Name another one: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; \
		exit 1; }
	$(PYTHON) -m venv $(VENV)

# Each stamp records an install, which is repeated in place when its inputs change.
$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	@echo 'Installing Tierwise into $(VENV)'
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.runtime
	@echo 'Installing the development tools into $(VENV)'
	@$(INSTALL) --editable '.[dev]'
	@touch $@

$(VENV)/.trials: trials/requirements.txt $(VENV)/.dev
	@echo 'Installing the model converter into $(VENV)'
	@$(INSTALL) --requirement trials/requirements.txt
	@touch $@
