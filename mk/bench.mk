# Each tests/bench/NAME.py is a benchmark (see tests/bench/support/measure.py), and each
# tests/bench/NAME.c a program for one to run. make bench BENCH='trim' runs only those.

.PHONY: bench bench-programs

BENCH_HOSTS := $(addprefix $(BUILD)/,$(basename $(wildcard tests/bench/*.c)))

$(BENCH_HOSTS): $(BUILD)/%: %.c | $(BUILD)/libhpcmd.so
	@echo "  HOST    $<"
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) -std=c11 $(HOST_FLAGS) $< $(own_flags) -o $@

bench-programs: all $(BENCH_HOSTS) $(addprefix $(BUILD)/tests/hosts/,calling fragmented idle)

# Some benchmarks run beside the last release, which mk/release.mk builds.
EARLIER_BUILD ?= $(EARLIER)/build

bench:
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) bench-programs $(EARLIER_BUILD)/hpcmd
	$(Q)cd tests/bench && BUILD_DIR=$(abspath $(BUILD)) EARLIER_BUILD=$(EARLIER_BUILD) \
	    /usr/bin/python3 -B -m support.run $(BENCH)

-include $(wildcard $(BUILD)/tests/bench/*.d)
