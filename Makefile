# Each target creates the virtual environment that it needs, from requirements/constraints.txt.

# Python 3.11 if it is there: the pins were tested on it, and MetaDrive needs it.
PYTHON ?= $(shell python3.11 -c '' 2>/dev/null && echo python3.11 || echo python3)
WORKERS ?= 2
PYTEST_ARGS ?=

LEAN := .venv
FULL := .venv-test
OLDEST := $(FULL)/oldest
LOGGERS := $(FULL)/loggers
PINS := requirements/constraints.txt
PIP_INSTALL := -m pip install --disable-pip-version-check
IN_FULL := PATH="$(CURDIR)/$(FULL)/bin:$$PATH"
# With no bytecode, each of the many processes that the tests start would compile the package anew.
PYTEST := $(IN_FULL) PYTHONDONTWRITEBYTECODE= $(FULL)/bin/python -m pytest $(PYTEST_ARGS)
PARALLEL := -n $(WORKERS) --dist loadfile
ENGINE_FILES := $(shell find engine -name "*.h" -o -name "*.cc")
ON_OLDEST := PYTHONPATH="$(CURDIR)/$(OLDEST)"
# Every extra but those in overlays: BenchMARL, which needs the oldest torchrl, and the loggers.
EXTRAS = $(shell $(PYTHON) -c 'import tomllib; \
  extras = tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]; \
  print(",".join(name for name in extras if name not in ("benchmarl", "mlflow", "tensorboard", "wandb")))')

.PHONY: help demo install-test test test-all test-sanitize coverage test-cuda check-cuda site lint pins clean

help: ## show this list
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-13s %s\n", $$1, $$2}'

demo: $(LEAN)/.built ## play commons_harvest__open through a Collector: one env, for demo.gif, and then 256
	$(LEAN)/bin/torchrl-envs rollout commons_harvest__open --steps 300 --seed 0 --video demo.gif --scale 3
	$(LEAN)/bin/torchrl-envs rollout commons_harvest__open --steps 1000 --seed 0 --num-envs 256 -o observations=tiles

install-test: $(FULL)/.built $(OLDEST)/.installed ## only create the tests' environment

test: install-test ## run the tests, those on a second device, and some on the oldest torchrl
	$(PYTEST) $(PARALLEL)
	$(PYTEST) $(PARALLEL) --second-device
	$(ON_OLDEST) $(PYTEST) $(PARALLEL) -m "oldest and not sweep"

test-all: install-test $(LOGGERS)/.installed ## the same, with the long sweeps and the loggers
	$(PYTEST) $(PARALLEL) -m ""
	$(PYTEST) $(PARALLEL) -m "" --second-device
	$(ON_OLDEST) $(PYTEST) -m oldest
	$(ON_OLDEST) $(PYTEST) -m oldest --second-device
	PYTHONPATH="$(CURDIR)/$(LOGGERS)" $(PYTEST) -m loggers test/training

test-sanitize: $(FULL)/.built ## play and fuzz the engine under the address, undefined-behaviour and thread sanitizers
	$(PYTEST) -n $(WORKERS) -m sanitize test/engine

coverage: $(FULL)/.built ## measure how much of the rules the comparisons with the Lua reach; needs Clang
	$(IN_FULL) python test/engine/measure_coverage.py $(PARALLEL) $(PYTEST_ARGS)

check-cuda: ## compile the rules for CUDA; needs nvcc, but no GPU
	$(PYTHON) engine/toolchain.py cuda

test-cuda: $(FULL)/.built ## run the GPU tests; fails without a GPU
	$(FULL)/bin/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no GPU.")'
	$(PYTEST) -m cuda

site: $(FULL)/.installed ## build the manual into build/site
	$(FULL)/bin/mkdocs build --strict

lint: site ## build the manual, and run ruff, import-linter, mypy, clang-format and clang-tidy
	$(FULL)/bin/ruff check .
	$(FULL)/bin/ruff format --check .
	$(FULL)/bin/lint-imports --no-cache --no-logo
	$(FULL)/bin/mypy
	$(FULL)/bin/clang-format --dry-run --Werror $(ENGINE_FILES)
	$(IN_FULL) python engine/toolchain.py tidy

pins: $(FULL)/.installed ## write the versions in the tests' environment to the constraints
	{ echo '# The tested versions (CPython 3.11, Linux x86_64). Written by `make pins`.'; \
	  $(FULL)/bin/python -m pip list --format=freeze --exclude-editable --exclude pip \
	  | sed 's/+.*//'; } > $(PINS).new
	mv $(PINS).new $(PINS)
	touch $(FULL)/.installed

clean: ## remove the environments and build products
	rm -rf $(LEAN) $(FULL) build dist *.egg-info demo.gif .mypy_cache .pytest_cache .ruff_cache
	rm -f torchrl_envs_ext/*.so

define create
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit( \
	  "This needs Python 3.11 or later. Name one: make PYTHON=/path/to/python3.11")'
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(PIP_INSTALL) -c $(PINS) nanobind -e .
endef

# Compiles what has changed, with the nanobind that the pins name.
%/.built: %/.installed $(ENGINE_FILES)
	$*/bin/python engine/toolchain.py
	touch $@

$(LEAN)/.installed: pyproject.toml setup.py $(PINS)
	$(create)
	touch $@

$(FULL)/.installed: pyproject.toml setup.py $(PINS) requirements/test.txt
	$(create)
	$(FULL)/bin/python requirements/install_stock_meltingpot.py
	$(FULL)/bin/python $(PIP_INSTALL) -c $(PINS) -r requirements/test.txt -e ".[$(EXTRAS)]"
	touch $@

$(OLDEST)/.installed $(LOGGERS)/.installed: $(FULL)/%/.installed: requirements/%.txt | $(FULL)/.installed
	rm -rf $(@D)
	$(FULL)/bin/python $(PIP_INSTALL) --no-deps --target $(@D) -r $<
	touch $@
