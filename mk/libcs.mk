# The agent is linked so that it loads on every glibc from 2.17 on.
ifneq ($(filter glibc,$(PLATFORM)),)
STUBS := $(BUILD)/glibc-stubs
$(BUILD)/$(SONAME): private AGENT_LINK_FLAGS += -L$(STUBS)
$(BUILD)/$(SONAME): | $(STUBS)/libc.so

$(STUBS)/libc.so: mk/stub-glibc
	$(Q)mk/stub-glibc $(STUBS) $(CC)
endif

# make test-libcs runs LIBC_TESTS with that agent, and with hosts on other versions of glibc, which
# it fetches once. LIBCS names Debian releases, and versions of conda-forge's sysroot, which take
# micromamba.
LIBCS ?= 2.17 2.28 bullseye 2.34 2.39 trixie
LIBC_TESTS ?= libcs/glibc $(addprefix e2e/,attach attach_killed attach_seccomp figures hardship \
    heap_dump histogram leaks origins privileges profile_hooks references resident slices tunables \
    unnoticed)
LIBC_HOSTS ?= allocating damage faults figures filtered forker fragmented graph \
    hideouts idle intrusive known_heap layouts linked losses manners namesakes newing obstinate \
    origins privileges recycled restless sessions six_threads stand_ins tls_plugin unwinding \
    waiter watchful idle_static
OTHER_LIBCS = $(abspath $(BUILD))/libcs

.PHONY: test-libcs test-libcs-quick run-libcs

# $(1) is one of LIBCS.
define libc_rules
$(OTHER_LIBCS)/$(1)/bin/cc: mk/fetch-libc
	@echo "  FETCH   glibc $(1)"
	$(Q)mk/fetch-libc $(1) $(OTHER_LIBCS)/$(1)

$(OTHER_LIBCS)/$(1)/lib/libmissing.a: $(BUILD)/obj/tests/libcs/missing.o $(OTHER_LIBCS)/$(1)/bin/cc
	$(Q)mkdir -p $(OTHER_LIBCS)/$(1)/hosts && rm -f $$@ && $(AR) qcs $$@ $$<

$(OTHER_LIBCS)/$(1)/hosts/%: tests/hosts/%.c $(OTHER_LIBCS)/$(1)/lib/libmissing.a \
    | $(BUILD)/libhpcmd.so
	$(Q)$(OTHER_LIBCS)/$(1)/bin/cc -std=c11 $$(HOST_FLAGS) $$< $$(own_flags) -o $$@

$(OTHER_LIBCS)/$(1)/hosts/%: tests/hosts/%.cc $(OTHER_LIBCS)/$(1)/lib/libmissing.a
	$(Q)$(OTHER_LIBCS)/$(1)/bin/c++ -std=c++17 $$(HOST_FLAGS) $$< $$(own_flags) -o $$@

$(OTHER_LIBCS)/$(1)/hosts/idle_static: $(BUILD)/tests/hosts/idle_static
	$(Q)mkdir -p $$(@D) && cp $$< $$@

.PHONY: $(LIBC_TESTS:%=run-on/$(1)/%)
run-libcs: $(LIBC_TESTS:%=run-on/$(1)/%)
$(LIBC_TESTS:%=run-on/$(1)/%): run-on/$(1)/%: $(BUILD)/tests/% all \
    $(BUILD)/tests/tools/ReadDump.class $(LIBC_HOSTS:%=$(OTHER_LIBCS)/$(1)/hosts/%)
	$(Q)tests/libcs/run-on $(OTHER_LIBCS)/$(1) $(BUILD)/tests/hosts $$< </dev/null
endef

$(foreach libc,$(LIBCS),$(eval $(call libc_rules,$(libc))))
$(BUILD)/obj/tests/libcs/missing.o: override CFLAGS = -O2 -fPIC -fno-builtin -fvisibility=hidden

test-libcs: packages-test
	$(Q)$(MAKE) --no-print-directory -j$$(($$(nproc) + 1)) --keep-going --output-sync run-libcs

# For CI: two versions that Debian has, and the suites that depend most on the version.
test-libcs-quick:
	$(Q)$(MAKE) --no-print-directory test-libcs LIBCS='bullseye trixie' \
	    LIBC_TESTS='libcs/glibc $(addprefix e2e/,attach heap_dump leaks figures slices unnoticed)'

-include $(wildcard $(OTHER_LIBCS)/*/hosts/*.d)
