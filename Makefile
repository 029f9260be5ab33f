# Every target sets up what it needs, in .venv. `make` lists them.

PYTHON ?= python3
FUZZ_ROUNDS ?= 5000
# Toolchains from conda-forge, shared between checkouts.
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nearkin-tools

export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
# maturin refuses two environments, and uv leaves bytecode for the first import to write.
unexport CONDA_PREFIX PYTHONDONTWRITEBYTECODE
BIN := .venv/bin

.PHONY: help build demo test lint format fuzz bench wheel test-wheels test-arm clean
.SECONDARY:

help:
	@awk -F ':.*## ' '/^[a-z%-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

build: .venv/has-build ## Build the core, and install the checkout into .venv
	$(BIN)/maturin develop --release --locked --uv --extras cli

demo: build ## Classify the bundled digits
	$(BIN)/nearkin demo

test: build .venv/has-extras .venv/has-test ## Run the Rust and Python tests
	cargo test --locked --tests
	$(BIN)/pytest $(ARGS)

lint: .venv/has-extras .venv/has-test .venv/has-lint ## Run ruff, rustfmt, mypy and clippy
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	cargo fmt --check
	$(BIN)/mypy
	cargo clippy --locked --all-targets --all-features -- -D warnings

format: .venv/has-lint ## Format the code
	$(BIN)/ruff format
	cargo fmt

fuzz: export NEARKIN_FUZZ_ROUNDS = $(FUZZ_ROUNDS)
fuzz: build .venv/has-extras .venv/has-test ## Run each fuzz test for FUZZ_ROUNDS rounds
	cargo test --locked --tests fuzz
	$(BIN)/pytest -k fuzz $(ARGS)

bench: bench-headline ## Race the other libraries (Linux; benches/workloads.py lists the data)

bench-%: build .venv/has-extras .venv/has-bench ## Run benches/%.py with ARGS
	$(BIN)/python benches/$*.py $(ARGS)

wheel: .venv/has-wheel ## Put a manylinux wheel and an sdist in dist/
	rm -rf dist
	$(BIN)/maturin build --release --locked --zig --compatibility manylinux2014 --out dist
	$(BIN)/maturin sdist --out dist

test-wheels: wheel ## Install in clean environments and run the demo (needs micromamba, qemu-user)
	.ci/test-wheels "$(TOOLS)"

ARM := aarch64-unknown-linux-gnu
test-arm: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER = aarch64-linux-gnu-gcc
test-arm: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER = qemu-aarch64 -cpu max -L /usr/aarch64-linux-gnu
test-arm: $(TOOLS)/rust-arm/bin/cargo ## Run the Rust tests on emulated Arm (needs micromamba, qemu-user, gcc-aarch64-linux-gnu)
	RUSTC=$(<D)/rustc $< test --locked --tests --target $(ARM) --target-dir target/arm $(ARGS)

clean: ## Remove .venv and all that was built
	rm -rf .venv dist target python/nearkin/_core.*so

$(TOOLS)/rust-arm/bin/cargo:
	micromamba create -qy -p $(TOOLS)/rust-arm -c conda-forge rust=1.94 rust-std-$(ARM)=1.94

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

# Each file records that a dependency group of pyproject.toml is installed.
.venv/has-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --group $*
	@touch $@

.venv/has-extras: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --requirements pyproject.toml --all-extras
	@touch $@
