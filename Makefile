PYTHON ?= python3
VENV ?= .venv
# Extra arguments for pip, such as scrapy==2.14.0.
PINS ?=
# asyncio, default (the platform's own Twisted reactor) or none.
REACTOR ?= asyncio
BIN := $(VENV)/bin
LOOP := $(if $(filter none,$(REACTOR)),-p no:twisted,--reactor=$(REACTOR))

.PHONY: demo test lint bench

demo: $(VENV)/.has-redis
	@$(BIN)/python example_project/demo.py

# More workers than cores, as the crawls mostly wait for their turns. Bytecode is kept whatever
# the environment says, or each of the many child processes would compile the package again.
test: $(VENV)/.has-test
	PYTHONDONTWRITEBYTECODE= REACTOR=$(REACTOR) \
	  $(BIN)/python -m pytest -q -n 5 --dist worksteal $(LOOP) $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[redis,$*]' $(PINS)
	@touch $@
