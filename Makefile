# make        builds the daemon, the benchmark and the library
# make run    serves a store on local files
# make sim    runs the simulator of power loss and bad media for long
# make fuzz   runs the fuzzers
# make test   runs every test and check
#
# Each installs what it lacks. SPDK_DIR=/path, or PKG_CONFIG_PATH, names an SPDK that you have built.

SEEDS ?= 1 1000
FUZZ_SECONDS ?= 600
JOBS ?= $(shell nproc)
BUILD := $(MAKE) --no-print-directory -j$(JOBS) -f mk/build.mk

ifeq ($(SPDK_DIR)$(shell pkg-config --exists spdk_bdev 2>/dev/null && echo found),)
OWN_SPDK := yes
SPDK_DIR := $(shell mk/spdk.sh path)
endif
export SPDK_DIR

.PHONY: all setup run test test-build sim fuzz mutate lint format clean

all: setup
	@mk/layers.sh
	@$(BUILD) all

setup:
	@mk/packages.sh build
	@$(if $(OWN_SPDK),mk/spdk.sh build)

run: all
	@exec scripts/run.sh

test-build: all
	@mk/packages.sh test
	@$(BUILD) VARIANT=sanitized all tests

test: test-build lint
	@test/run.sh

sim: test-build
	@$(BUILD) build/bin/sim
	build/bin/sim $(SEEDS)

fuzz: setup
	@mk/packages.sh fuzz
	@$(BUILD) VARIANT=fuzz fuzzers
	test/fuzz/run.sh $(FUZZ_SECONDS)

mutate: setup
	test/sim/mutate.py

lint: all
	@mk/packages.sh lint
	@mk/lint.sh check

format:
	@mk/packages.sh lint
	@mk/lint.sh format

clean:
	rm -rf build
