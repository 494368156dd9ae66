# The compiler's work, for one VARIANT. Run from the top folder by the Makefile, after its set-up.

VARIANT ?= release
SOVERSION := 1

ifneq ($(SPDK_DIR),)
SPDK_PC := $(abspath $(SPDK_DIR))/build/lib/pkgconfig:$(abspath $(SPDK_DIR))/lib/pkgconfig:
endif
PKG_CONFIG := PKG_CONFIG_PATH='$(SPDK_PC)$(PKG_CONFIG_PATH)' pkg-config

SPDK_LIBRARIES := spdk_event spdk_event_bdev spdk_env_dpdk spdk_sock_posix spdk_bdev_aio \
	spdk_bdev_malloc spdk_bdev_nvme spdk_bdev_zone_block spdk_bdev_delay spdk_bdev_error \
	$(shell $(PKG_CONFIG) --exists spdk_bdev_uring && echo spdk_bdev_uring) \
	spdk_bdev_raid spdk_keyring_file \
	$(shell $(PKG_CONFIG) --exists spdk_bdev_crypto && echo spdk_bdev_crypto)
ifneq ($(shell $(PKG_CONFIG) --exists $(SPDK_LIBRARIES) && echo found),found)
$(error '$(SPDK_DIR)' holds no built SPDK: there is no build/lib/pkgconfig/spdk_bdev.pc)
endif
SPDK_PREFIX := $(abspath $(shell $(PKG_CONFIG) --variable=pcfiledir spdk_bdev)/../..)
# spdk_internal/init.h and the RAID module's header are not installed with the others.
SPDK_CFLAGS := $(addprefix -isystem $(SPDK_PREFIX)/,include ../include ../module)
# SPDK's modules register themselves, so nothing refers to them: link all of each. Of its
# JSON-RPC library only what is missing is linked, so that the server in lib/rpc replaces SPDK's.
SPDK_LIBS := -Wl,--whole-archive,-Bstatic \
	$(filter-out -lspdk_jsonrpc,$(shell $(PKG_CONFIG) --libs $(SPDK_LIBRARIES))) \
	-Wl,--no-whole-archive -lspdk_jsonrpc -Wl,-Bdynamic $(shell $(PKG_CONFIG) --libs --static spdk_syslibs)

# Callbacks ignore parameters, and structs are filled by their leading fields, as in SPDK.
WARNINGS := -Wall -Wextra -Werror -Wno-unused-parameter -Wno-missing-field-initializers \
	-Wshadow -Wmissing-prototypes -Wformat=2 -Wno-format-truncation -Wno-unknown-warning-option
ARCH ?= -march=x86-64-v2
PREPROCESS := -std=gnu11 -D_GNU_SOURCE $(ARCH) -Iinclude -Ilib $(SPDK_CFLAGS)

FIO_CFLAGS := $(if $(FIO_DIR),-idirafter $(FIO_DIR))

ifeq ($(VARIANT),release)
OUT := build
OPTIMIZE := -O2 -DNDEBUG -flto=auto -fno-semantic-interposition
else ifeq ($(VARIANT),sanitized)
OUT := build/sanitized
OPTIMIZE := -O2 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
else ifeq ($(VARIANT),threads)
OUT := build/threads
OPTIMIZE := -O1 -fsanitize=thread
EDGES := $(OUT)/obj/test/threads/edges.o
LDFLAGS += -Wl,--wrap=spdk_thread_send_msg
else ifeq ($(VARIANT),coverage)
OUT := build/coverage
OPTIMIZE := -O1 --coverage -fprofile-abs-path
else ifeq ($(VARIANT),fuzz)
OUT := build/fuzz
CC := clang
OPTIMIZE := -O1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all \
	-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
endif
ALL_CFLAGS := $(PREPROCESS) $(WARNINGS) $(OPTIMIZE) -g -fPIC -fno-strict-aliasing \
	-ffile-prefix-map=$(CURDIR)=. $(CFLAGS)
LINK = @echo '  LINK $@'; mkdir -p $(@D); $(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@

objects = $(patsubst %.c,$(OUT)/obj/%.o,$(wildcard $(1)))
ENGINE := $(call objects,$(addsuffix /*.c,$(filter-out lib/rpc lib/resp lib/app lib/db lib/bdev_zbd,$(wildcard lib/*))))
RPC := $(call objects,lib/rpc/*.c lib/resp/*.c)
ZBD := $(call objects,lib/bdev_zbd/*.c)
APP := $(call objects,lib/app/*.c)
APP_FLAGS := -Wl,--wrap=spdk_accel_crypto_key_create,--wrap=raid_bdev_add_base_bdev
# SPDK as the guest of another program: see lib/db/host.c. Its names must not meet that program's,
# and its thread must outlive a dlclose().
GUEST := $(call objects,lib/db/host.c lib/db/calls.c) $(APP) $(RPC) $(ZBD)
GUEST_FLAGS := -shared -Wl,-z,nodelete,-z,noexecstack,--wrap=sigaction,--wrap=rte_eal_cleanup \
	-Wl,--wrap=spdk_unaffinitize_thread $(APP_FLAGS)
CODECS := -llz4 -lzstd
LIBS := -lpmem $(CODECS) $(SPDK_LIBS)

.PHONY: all tests fuzzers flags
.SECONDARY:
.DELETE_ON_ERROR:

all: $(OUT)/bin/lwckv_tgt $(OUT)/bin/lwckv_bench $(OUT)/lib/liblwckv.a $(OUT)/lib/liblwckv.so \
	$(OUT)/lib/liblwckv_db.so build/spdk

# fio itself is not sanitized, so only a release build can be loaded into it.
ifneq ($(and $(FIO_DIR),$(wildcard $(FIO_DIR)/config-host.h),$(filter release,$(VARIANT))),)
all: $(OUT)/fio/lwckv_fio.so
endif

tests: $(OUT)/bin/sim $(OUT)/bin/sim_large $(OUT)/bin/unit_test $(OUT)/bin/store_test $(OUT)/bin/db_test

flags:
	@echo $(PREPROCESS) -Itest $(FIO_CFLAGS)

# Everything is built again when the compiler's options or the SPDK change.
STAMP := $(OUT)/obj/options-$(shell echo "$(CC) $(ALL_CFLAGS)" | cksum | cut -d' ' -f1)
$(STAMP):
	@mkdir -p $(@D); rm -f $(@D)/options-*; touch $@

# For scripts/rpc.py.
build/spdk: $(STAMP)
	@ln -sfn $(if $(SPDK_DIR),$(abspath $(SPDK_DIR)),$(dir $(SPDK_PREFIX))) $@

$(OUT)/obj/%.o: %.c $(STAMP)
	@echo '  CC   $<'; mkdir -p $(@D)
	@$(CC) $(ALL_CFLAGS) $(if $(filter test/%,$<),-Itest) -MMD -MP -c -o $@ $<

# Link-time optimisation makes private aliases of public names, with a dot in them.
KEEP_PUBLIC := --keep-global-symbol='lwckv_*' --localize-symbol='*.*'

# One object, in which only the public names stay global.
$(OUT)/obj/lwckv.o: $(ENGINE)
	$(LINK) -r -nostdlib $(if $(filter -flto%,$(OPTIMIZE)),-flinker-output=nolto-rel) $^
	@objcopy --wildcard $(KEEP_PUBLIC) $@

$(OUT)/lib/liblwckv.a: $(OUT)/obj/lwckv.o
	@echo '  AR   $@'; mkdir -p $(@D); rm -f $@; $(AR) rcs $@ $^

# SPDK's symbols are left to the application, which must have exactly one SPDK.
$(OUT)/lib/liblwckv.so: $(OUT)/obj/lwckv.o
	$(LINK) -shared -Wl,-soname,liblwckv.so.$(SOVERSION) $^ -lpmem $(CODECS)
	@ln -sf liblwckv.so $@.$(SOVERSION)

$(OUT)/lib/liblwckv_db.so: $(call objects,lib/db/*.c) $(GUEST) $(OUT)/lib/liblwckv.a lib/db/exports.map
	$(LINK) $(GUEST_FLAGS) -Wl,--version-script=lib/db/exports.map,-soname,liblwckv_db.so.$(SOVERSION) \
		$(filter-out %.map,$^) $(LIBS)
	@ln -sf liblwckv_db.so $@.$(SOVERSION)

$(OUT)/bin/lwckv_tgt: $(call objects,app/tgt/*.c) $(EDGES) $(APP) $(RPC) $(ZBD) $(OUT)/lib/liblwckv.a
	$(LINK) $^ $(APP_FLAGS) $(LIBS)

$(OUT)/bin/lwckv_bench: $(call objects,app/bench/*.c) $(ZBD) $(OUT)/lib/liblwckv.a
	$(LINK) $^ -lm $(LIBS)

$(OUT)/obj/app/fio/engine.o: private ALL_CFLAGS += $(FIO_CFLAGS)
$(OUT)/obj/app/fio/engine.o: $(wildcard $(FIO_DIR)/config-host.h)

$(OUT)/fio/lwckv_fio.so: $(call objects,app/fio/*.c) $(GUEST) $(OUT)/lib/liblwckv.a app/fio/exports.map
	$(LINK) $(GUEST_FLAGS) -Wl,--version-script=app/fio/exports.map $(filter-out %.map,$^) $(LIBS)

$(OUT)/bin/db_test: $(call objects,test/db/*.c) $(OUT)/lib/liblwckv_db.so
	$(LINK) $(filter %.o,$^) -L$(OUT)/lib -Wl,-rpath,'$$ORIGIN/../lib' -llwckv_db -lcunit

$(OUT)/bin/unit_test: $(call objects,test/unit/*.c test/common/*.c) $(ENGINE)
	$(LINK) $^ -lcunit $(LIBS)

$(OUT)/bin/store_test: $(call objects,test/store/*.c test/common/*.c) $(ZBD) $(OUT)/lib/liblwckv.a
	$(LINK) $^ -lcunit -lm $(LIBS)

# The simulator stands in for libpmem, for SPDK beyond its utilities, and for the helper threads.
SIM_ENGINE := $(filter-out %/offload.o %/reactor.o %/workers.o %/trace.o %/create.o %/nvdimm.o,$(ENGINE))
SIM_WRAPPED := mmap munmap mprotect madvise statx fstatfs posix_fallocate fsync spdk_uuid_generate
SIM := $(call objects,test/sim/*.c test/common/*.c) $(SIM_ENGINE)
SIM_LIBS := $(SIM_WRAPPED:%=-Wl,--wrap=%) -lcunit $(CODECS) -Wl,-Bstatic \
	$(shell $(PKG_CONFIG) --libs spdk_jsonrpc) -Wl,-Bdynamic \
	$(shell $(PKG_CONFIG) --libs --static spdk_syslibs)

$(OUT)/bin/sim: $(SIM)
	$(LINK) $^ $(SIM_LIBS)

$(OUT)/obj/test/sim/%.large.o: test/sim/%.c $(STAMP)
	@echo '  CC   $<'; mkdir -p $(@D)
	@$(CC) $(ALL_CFLAGS) -DWORLD_IS_LARGE=1 -Itest -MMD -MP -c -o $@ $<

$(OUT)/bin/sim_large: $(patsubst $(OUT)/obj/test/sim/%.o,$(OUT)/obj/test/sim/%.large.o,$(SIM))
	$(LINK) $^ $(SIM_LIBS)

fuzzers: $(OUT)/bin/fuzz_image $(OUT)/bin/fuzz_rpc $(OUT)/bin/fuzz_resp

$(OUT)/bin/fuzz_%: $(OUT)/obj/test/fuzz/%.o $(filter-out %/main.o,$(SIM)) \
		$(call objects,$(patsubst %,lib/rpc/%.c,batch encoding method params) lib/resp/parse.c lib/resp/buffer.c)
	$(LINK) -fsanitize=fuzzer $^ $(SIM_LIBS)

-include $(shell find $(OUT)/obj -name '*.d' 2>/dev/null)
