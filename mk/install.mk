# What an installation needs beyond `make`. Run like build.mk, by the Makefile.

include mk/build.mk

# No new folder: one that `sudo make install` had made would stop the user's `make clean`.
PKG := $(OUT)/obj
PKG_SPDK := $(PKG)/liblwckv_spdk.a
MANUALS := $(patsubst pkg/man/%.in,$(PKG)/%,$(wildcard pkg/man/*.in))
# What the manual pages and the completion are read from.
PROGRAMS := $(OUT)/bin/lwckv_tgt $(OUT)/bin/lwckv_bench build/spdk pkg/commands.py \
	$(wildcard scripts/*.py python/lwckv/*.py python/lwckv/cli/*.py)
SPDK_SYSTEM_LIBS := $(shell $(PKG_CONFIG) --libs --static spdk_syslibs)

.PHONY: parts

parts: $(OUT)/lib/liblwckv_rpc.a $(OUT)/lib/liblwckv_bdev_zbd.a $(PKG_SPDK) $(PKG)/spdk.libs \
	$(MANUALS) $(PKG)/completion.bash

# These only register themselves with SPDK, so none of their names stays global, but for those of
# the JSON-RPC server that replaces SPDK's.
$(OUT)/obj/lwckv_rpc.o: $(RPC)
$(OUT)/obj/lwckv_bdev_zbd.o: $(ZBD)
$(OUT)/obj/lwckv_rpc.o $(OUT)/obj/lwckv_bdev_zbd.o:
	$(LINK) -r -nostdlib -flinker-output=nolto-rel $^
	@objcopy --wildcard $(KEEP_PUBLIC) --keep-global-symbol='spdk_jsonrpc_*' $@

# The daemon's SPDK as one object: an application that calls any of it gets all its modules, in
# whatever order a build system puts the flags. Its JSON-RPC server yields to that of lwckv-rpc.
$(OUT)/obj/lwckv_spdk.o: $(STAMP) mk/build.mk mk/install.mk
	@echo '  LINK $@'
	@$(CC) -r -nostdlib -o $@ -Wl,--strip-debug,-z,noexecstack,-Bstatic,--whole-archive \
		$(shell $(PKG_CONFIG) --libs $(SPDK_LIBRARIES)) -Wl,--no-whole-archive \
		$(filter %.a,$(SPDK_SYSTEM_LIBS))
	@objcopy --wildcard --weaken-symbol='spdk_jsonrpc_*' $@

ARCHIVE = @echo '  AR   $@'; mkdir -p $(@D); rm -f $@; $(AR) rcs $@ $^

$(OUT)/lib/liblwckv_%.a: $(OUT)/obj/lwckv_%.o
	$(ARCHIVE)

$(PKG_SPDK): $(OUT)/obj/lwckv_spdk.o
	$(ARCHIVE)

$(PKG)/spdk.libs: $(PKG_SPDK)
	@rm -f $@; echo $(filter-out %.a,$(SPDK_SYSTEM_LIBS)) >$@

$(PKG)/%.1: pkg/man/%.1.in pkg/manual.py $(PROGRAMS)
	@echo '  MAN  $@'; rm -f $@; /usr/bin/python3 -B pkg/manual.py $* <$< >$@

$(PKG)/completion.bash: pkg/completion.bash pkg/completion.py $(PROGRAMS)
	@echo '  GEN  $@'; rm -f $@; { /usr/bin/python3 -B pkg/completion.py && cat $<; } >$@
