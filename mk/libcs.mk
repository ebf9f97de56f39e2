# make test-libcs runs tests/libcs/glibc.c on other versions of glibc, which it fetches once.
# LIBCS names Debian releases, and versions of conda-forge's sysroot, which take micromamba.

LIBCS ?= 2.34 2.39 trixie
LIBC_RUNS = $(LIBCS:%=run-libc/%)
OTHER_LIBCS = $(abspath $(BUILD))/libcs

.PHONY: test-libcs $(LIBC_RUNS)
.PRECIOUS: $(OTHER_LIBCS)/%/lib/libc.so.6 $(OTHER_LIBCS)/%/known_heap

$(OTHER_LIBCS)/%/lib/libc.so.6:
	@echo "  FETCH   glibc $*"
	$(Q)mk/fetch-libc $* $(OTHER_LIBCS)/$*

# Unlike the newer tag, DT_RPATH also holds for what the agent needs.
$(OTHER_LIBCS)/%/known_heap: tests/hosts/known_heap.c tests/hosts/ledger.h tests/hosts/host.h \
    | $(OTHER_LIBCS)/%/lib/libc.so.6
	$(Q)$(CC) -std=c11 $(HOST_FLAGS) $< $(own_flags) -o $@ \
	    -Wl,--dynamic-linker=$(@D)/lib/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,$(@D)/lib

$(LIBC_RUNS): run-libc/%: all $(BUILD)/tests/libcs/glibc $(OTHER_LIBCS)/%/known_heap
	$(Q)$(BUILD)/tests/libcs/glibc $(OTHER_LIBCS)/$* </dev/null

test-libcs: packages-test
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) --keep-going --output-sync $(LIBC_RUNS)
