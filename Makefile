# make        builds the daemon, the benchmark, the library and the fio engine
# make run    serves a store on local files
# make cluster       builds lwckv_node, which needs Go
# make run-cluster   serves three nodes on loopback
# make test-cluster  checks a cluster under faults for long
# make sim    runs the simulator of power loss and bad media for long
# make test-vm   runs the tests on emulated ZNS, SMR and NVDIMMs
# make vm-shell  gives a shell in that emulated machine
# make coverage  says how much of lib/ the tests run
# make soak   runs the daemon, nearly full, for an hour
# make fuzz   runs the fuzzers
# make bench  compares lwckv with RocksDB, LevelDB, LMDB and the bare disk; see docs/bench.md
# make bench-ways  compares lwckv/db.h with RocksDB, the Redis protocol with Kvrocks and Valkey, a cluster with etcd
# make peers  installs those three for lwckv_bench
# make test   runs every test and check
# make install   installs under PREFIX (/usr/local), staged in DESTDIR if that is set
# make uninstall removes that again, and keeps the configuration and the stores
# make deb    makes a Debian package in build/
#
# Each installs what it lacks. SPDK_DIR=/path, or PKG_CONFIG_PATH, names a tree in which you have built SPDK.

PREFIX ?= /usr/local
SEEDS ?= 1 540
LARGE_SEEDS ?= 1 24
FUZZ_SECONDS ?= 600
SOAK_SECONDS ?= 3600
JOBS ?= $(shell nproc)
SUBMAKE := $(MAKE) --no-print-directory -j$(JOBS)
BUILD := $(SUBMAKE) -f mk/build.mk

# `sudo make install` keeps the SPDK and the fio of the `make` before it: root's cache lacks them.
SUDO_INSTALL := $(and $(SUDO_USER),$(filter install,$(MAKECMDGOALS)))

ifeq ($(SPDK_DIR)$(shell pkg-config --exists spdk_bdev 2>/dev/null && echo found),)
SPDK_DIR := $(and $(SUDO_INSTALL),$(realpath build/spdk))
ifeq ($(SPDK_DIR),)
OWN_SPDK := yes
SPDK_DIR := $(shell mk/spdk.sh path)
endif
endif
export SPDK_DIR

# Each is an option of scripts/compare, which has the defaults.
BENCH_OPTIONS := OUT=out ROUNDS=rounds RECORDS=records SECONDS=seconds ROWS=rows ENGINES=engines \
	QUICK=quick DIR=dir PM_DIR=pm-dir CORE_MASK=core-mask LWCKV_FLAGS=lwckv-flags
bench_option = $(if $(BENCH_$(word 1,$(1))),--$(word 2,$(1))='$(BENCH_$(word 1,$(1)))')
COMPARE = /usr/bin/python3 -B scripts/compare \
	$(foreach pair,$(BENCH_OPTIONS),$(call bench_option,$(subst =, ,$(pair))))

ifeq ($(origin FIO_DIR),undefined)
ifneq ($(SUDO_INSTALL),)
FIO_DIR := $(realpath build/fio-source)
else
OWN_FIO := yes
# Expanded only once `setup` has installed fio.
FIO_DIR = $(shell mk/fio.sh path)
endif
endif
export FIO_DIR

.PHONY: all setup run cluster run-cluster test-cluster parts install uninstall deb test test-build vm-build test-vm vm-shell \
	coverage sim fuzz mutate soak peers bench bench-ways bench-table lint format clean

all: setup
	@mk/layers.sh
	@$(BUILD) all
	@$(if $(FIO_DIR),ln -sfn '$(abspath $(FIO_DIR))' build/fio-source)

# A goal's packages all come first, so that a user without sudo gets one list of them.
PACKAGES_deb := deb
PACKAGES_test-build := test deb peers
PACKAGES_vm-build := test vm
PACKAGES_lint := lint
PACKAGES_test := $(PACKAGES_test-build) $(PACKAGES_vm-build) $(PACKAGES_lint)
PACKAGES_test-vm := $(PACKAGES_vm-build)
PACKAGES_vm-shell := vm
PACKAGES_coverage := $(PACKAGES_test-build) coverage
PACKAGES_fuzz := fuzz
PACKAGES_soak := test
PACKAGES_bench := peers
PACKAGES_bench-ways := peers

setup:
	@mk/packages.sh build $(foreach goal,$(MAKECMDGOALS),$(PACKAGES_$(goal)))
	@$(if $(OWN_SPDK),mk/spdk.sh build)
	@$(if $(OWN_FIO),mk/fio.sh build || echo "Going on without the fio engine" >&2)

run: all
	@exec scripts/run.sh

cluster: all
	@mk/go.sh build -trimpath -buildvcs=false -o ../build/bin/lwckv_node \
		-ldflags "-X main.version=$$(build/bin/lwckv_tgt --version | cut -d' ' -f2)" .

run-cluster: cluster
	@exec scripts/run-cluster.sh

test-cluster: cluster
	LWCKV_LONG=1 mk/go.sh test -count=1 -timeout 2h -v ./...

parts: all
	@$(SUBMAKE) -s -f mk/install.mk parts

install: parts
	@pkg/install.sh '$(PREFIX)' '$(DESTDIR)'

uninstall:
	@pkg/uninstall.sh '$(PREFIX)' '$(DESTDIR)'

deb: parts
	@pkg/deb.sh

test-build: cluster parts
	@mk/redis.sh
	@mk/peers.sh rocksdb || echo "Going on without RocksDB: its tests will be skipped" >&2
	@$(BUILD) VARIANT=sanitized all tests
	@$(BUILD) VARIANT=threads build/threads/bin/lwckv_tgt

vm-build: all
	@$(BUILD) build/bin/store_test

test: test-build vm-build lint
	@test/run.sh vm

test-vm: vm-build
	@test/vm/run.sh long

vm-shell: all
	@test/vm/run.sh shell

coverage: test-build
	@$(BUILD) VARIANT=coverage all tests
	@find build/coverage -name '*.gcda' -delete
	@LWCKV_VARIANT=coverage test/run.sh
	gcovr --filter lib/ --gcov-ignore-parse-errors --print-summary --fail-under-line 90 build/coverage

sim: setup
	@$(BUILD) build/bin/sim build/bin/sim_large
	build/bin/sim $(SEEDS) $(JOBS)
	build/bin/sim_large $(LARGE_SEEDS) $(JOBS)

fuzz: setup
	@$(BUILD) VARIANT=fuzz fuzzers
	test/fuzz/run.sh $(FUZZ_SECONDS)

soak: all
	LWCKV_SOAK_SECONDS=$(SOAK_SECONDS) /usr/bin/python3 -m pytest -qs test/daemon/test_soak.py

mutate: setup
	test/sim/mutate.py

peers:
	@mk/packages.sh peers
	@mk/peers.sh rocksdb

bench: all
	@$(if $(findstring rocksdb,$(or $(BENCH_ENGINES),rocksdb)),mk/peers.sh rocksdb)
	@$(if $(BENCH_ROWS)$(BENCH_ENGINES)$(filter 1,$(BENCH_QUICK)),exec $(COMPARE),$(COMPARE) && $(SUBMAKE) bench-ways)

bench-ways: cluster
	@mk/go.sh -C ../scripts/compare/puts build -buildvcs=false -o $(CURDIR)/build/bin/puts .
	@mk/peers.sh rocksdb
	@mk/peers.sh servers
	@exec /usr/bin/python3 -B scripts/compare/ways.py \
		$(foreach pair,OUT=out ROUNDS=rounds DIR=dir WAYS=ways,$(call bench_option,$(subst =, ,$(pair))))

bench-table:
	@$(COMPARE) --table-only

lint: all
	@mk/lint.sh check

format:
	@mk/packages.sh lint
	@mk/lint.sh format

clean:
	rm -rf build
