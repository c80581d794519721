# Each target installs what it needs, and then runs.

PYTHON ?= python3
JOBS ?= $(shell nproc)
export CMAKE_BUILD_PARALLEL_LEVEL = $(JOBS)

BIN := $(CURDIR)/.venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
# An editable install keeps its build folder only without build isolation.
BUILD := @echo "Building Headrace, which takes a few minutes the first time"; \
	$(INSTALL) --no-build-isolation --reinstall-package headrace --editable . \
	-C build-dir=build/release

.PHONY: demo setup servers test lint style tidy format sanitize fuzz bench clean
.NOTPARALLEL:

demo: .venv/build.stamp
	tools/install-system-packages text
	$(BUILD)
	$(BIN)/python examples/demo.py

setup: .venv/build.stamp .venv/test.stamp
	tools/install-system-packages build text test
	$(BUILD) -C cmake.define.HEADRACE_TESTS=ON $(if $(CI),-C cmake.define.HEADRACE_WERROR=ON)

# Without them, the tests of S3, HDFS, the alerts and the CSI driver say what is missing and skip.
servers:
	tools/install-minio
	tools/install-hdfs
	tools/install-promtool
	tools/install-csi-sanity

test: setup
	ctest --test-dir build/release --parallel $(JOBS) --output-on-failure --no-tests=error
	$(BIN)/python -m pytest

lint: style tidy

style: setup .venv/lint.stamp
	$(BIN)/python tools/check_layers.py
	@$(BIN)/clang-format --dry-run --Werror $(SOURCES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	cp build/release/python/_core.pyi python/headrace/
	$(BIN)/mypy

tidy: setup .venv/lint.stamp
	$(BIN)/python tools/tidy.py build/release

format: .venv/lint.stamp
	@$(BIN)/clang-format -i $(SOURCES)
	$(BIN)/ruff check --quiet --fix-only
	$(BIN)/ruff format --quiet

sanitize: setup
	tools/sanitize
	$(MAKE) fuzz

fuzz:
	tools/install-system-packages build fuzz
	tools/fuzz

bench: setup .venv/bench.stamp .venv-peers/stamp
	tools/install-system-packages media mounts
	tools/install-seaweed
	$(BIN)/python -m bench $(BENCH)

clean:
	rm -rf build

SOURCES = $(shell find src python tests bench -name '*.cc' -o -name '*.h')

$(BIN)/uv:
	tools/install-system-packages build
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

# The groups are in pyproject.toml.
.venv/%.stamp: pyproject.toml | $(BIN)/uv
	$(INSTALL) --group $*
	touch $@

# The peers' pins conflict with ours.
.venv-peers/stamp: bench/peers/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(BIN)/uv pip install --quiet --python .venv-peers/bin/python -r $<
	touch $@
