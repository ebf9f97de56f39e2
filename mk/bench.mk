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

# Ceph is unpacked, since installing it would add a user and services. librados2 has libceph-common.
CEPH_DIR ?= $(NAMES_DIR)/ceph
CEPH_PACKAGES := ceph-mon ceph-mon-dbg librados2 librados2-dbg libboost-iostreams1.74.0 \
    libboost-program-options1.74.0 libboost-thread1.74.0 libfmt9 libibverbs1 libleveldb1d \
    libnl-3-200 libnl-route-3-200 librdmacm1 libsnappy1v5

$(CEPH_DIR):
	@echo "  FETCH   ceph-mon"
	$(Q)mk/fetch-debian bookworm $$(dpkg --print-architecture) $@.part $(CEPH_PACKAGES)
	$(Q)mv $@.part $@

bench:
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) bench-programs $(EARLIER_BUILD)/hpcmd \
	    $(if $(filter names,$(or $(BENCH),names)),$(CEPH_DIR))
	$(Q)cd tests/bench && BUILD_DIR=$(abspath $(BUILD)) EARLIER_BUILD=$(EARLIER_BUILD) \
	    CEPH_DIR=$(abspath $(CEPH_DIR)) /usr/bin/python3 -B -m support.run $(BENCH)

-include $(wildcard $(BUILD)/tests/bench/*.d)
