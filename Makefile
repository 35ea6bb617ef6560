# Each target does its own set-up, so any of them can be the first command in a fresh clone.
# ARGS goes to the program that a target runs: make up ARGS="--nodes 5", make test ARGS="-k drain".

BIN := .venv/bin
PYTHON ?= python3
PREPARE := $(BIN)/python tools/prepare.py
export PATH := $(CURDIR)/$(BIN):$(PATH)
# Without cached bytecode, every process starts three times slower.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help up down install test test-quick test-go test-tour test-vm lint generate bench fuzz chaos soak
.NOTPARALLEL:

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-11s %s\n", $$1, $$2 }' Makefile

up: .venv/has-run ## Start a cluster: on Docker, or without an engine as local processes
	@$(PREPARE) up $(ARGS)

down: .venv/has-run ## Delete the cluster and its data
	@$(BIN)/wherry down $(ARGS)

install: .venv/has-run ## Only set up .venv/bin/wherry and the image
	@$(PREPARE) image

test: lint ## Lint, then run every test that this machine can (with STRICT=1, every test)
	@$(PREPARE) etcd kubectl helm prometheus chromium image
	$(if $(ARGS),$(BIN)/pytest $(ARGS),tools/test.sh)

test-quick: .venv/has-dev ## Run the tests that start no cluster
	$(BIN)/pytest tests/unit $(ARGS)

test-go: .venv/has-dev ## Run Traefik, Kubernetes' own scheduler and k9s against a cluster
	@$(PREPARE) kubectl traefik kube-scheduler k9s image
	$(BIN)/pytest tests/go $(ARGS)

test-tour: .venv/has-dev ## Follow the README's tour on the default cluster, inside a container
	$(BIN)/pytest tests/cluster/tour.py $(ARGS)

test-vm: .venv/has-run ## Try a cluster on cgroup v2, in an emulated machine. It takes minutes
	$(BIN)/python tests/vm/run.py

lint: .venv/has-dev ## Check the style, the types and the layers
	tools/lint.sh

generate: .venv/has-dev ## Write the generated files again
	$(BIN)/python tools/generate_types.py
	$(BIN)/python tools/generate_etcd.py
	$(BIN)/python tools/generate_cluster.py
	$(BIN)/python tools/generate_compatibility.py

bench: .venv/has-dev ## Measure speed and memory
	@$(PREPARE) etcd kubectl image
	$(BIN)/python benchmarks/run.py $(ARGS)

fuzz: .venv/has-dev .venv/has-fuzz ## Feed the parsers generated input
	$(BIN)/python tests/fuzz/run.py $(ARGS)

chaos: .venv/has-dev ## Check the promises of --ha under seeded faults: ARGS="--seeds 1-10"
	@$(PREPARE) image
	PYTHONPATH=tests $(BIN)/python -m chaos.run $(ARGS)

soak: .venv/has-dev ## Look for leaks, in half an hour of constant work
	@$(PREPARE) image
	PYTHONPATH=tests $(BIN)/python -m soak.run $(ARGS)

.venv/has-%: pyproject.toml constraints.txt
	@PYTHON="$(PYTHON)" tools/install.sh $(filter-out run,$*)
	@touch $@
