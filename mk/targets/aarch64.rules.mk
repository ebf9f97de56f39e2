$(LIBRARIES)/fetched: mk/targets/aarch64.mk
	@echo "  FETCH   libraries for arm64"
	$(Q)mk/fetch-debian this arm64 $(@D) $(LIBRARY_PACKAGES)
	$(Q)ln -sf ../../../lib/$(TRIPLE)/libz.so.1 $(@D)/usr/lib/$(TRIPLE)/libz.so
	$(Q)touch $@

$(GENERATED): | $(LIBRARIES)/fetched

EMULATED_TESTS := $(or $(EMULATED_TESTS),$(if $(SHORT),$(SHORT_TESTS), \
    $(filter-out $(NOT_EMULATED),$(patsubst tests/%.c,%, \
        $(call for_target,$(wildcard tests/unit/*.c tests/e2e/*.c tests/emulator/*.c))))))
CASES ?= $(if $(SHORT),$(SHORT_CASES))
EMULATED_PROGRAMS := $(EMULATED_TESTS:%=$(BUILD)/tests/%) \
    $(if $(SHORT),$(SHORT_HOSTS:%=$(BUILD)/tests/hosts/%),$(TEST_HOSTS))
GUEST := $(BUILD)/guest

# Optimising the tests themselves would cost more than it saves.
$(BUILD)/obj/tests/%.o: CFLAGS = -O0
TEST_LIBS = -lcheck_pic -lsubunit $(CLI_LIBS) -pthread

$(GUEST)/%.cpio: tests/emulator/make-root mk/targets/aarch64.mk
	@echo "  FETCH   the guest's programs"
	$(Q)mkdir -p $(@D) && tests/emulator/make-root $@ $(GUEST_PACKAGES_$*)

$(GUEST)/%/vmlinuz: tests/emulator/fetch-kernel
	@echo "  FETCH   a kernel with pages of $*"
	$(Q)tests/emulator/fetch-kernel $(@D) $(or $(KERNEL_$*),$(error PAGES is 4k or 16k))

GUEST_PARTS := $(GUEST)/$(FORM).cpio $(GUEST)/$(PAGES)/vmlinuz $(PRODUCTS) $(EMULATED_PROGRAMS) \
    $(BUILD)/tests/tools/ReadDump.class
EMULATE = /usr/bin/python3 tests/emulator/run.py --kernel $(GUEST)/$(PAGES) --cpu $(EMULATED_CPU) \
    --root $(GUEST)/$(FORM).cpio --classpath $(VISUALVM_JAR):$(BUILD)/tests/tools \
    $(if $(SHORT),--timeout 900) $(PRODUCTS) $(BUILD)/$(SONAME) $(EMULATED_PROGRAMS) \
    agent/hpcmd.h cli/fleet/exposition.c docs tests/data tests/hosts

.PHONY: emulate run-emulated
# make TARGET=aarch64 emulate SCRIPT=FILE runs a shell script of one's own there.
emulate: $(GUEST_PARTS)
	$(Q)$(EMULATE) <$(or $(SCRIPT),$(error SCRIPT is not set))

run-tests: run-emulated
run-emulated: $(GUEST_PARTS)
	$(Q)$(if $(CASES),,echo "Left out; mk/targets/aarch64.cases.mk says why:" $(NOT_EMULATED))
	$(Q){ echo "export $(if $(CASES),CK_INCLUDE_TAGS='$(CASES)',CK_EXCLUDE_TAGS='$(NOT_EMULATED)')"; \
	    echo 'export CK_TIMEOUT_MULTIPLIER=5 CK_TAP_LOG_FILE_NAME=-; status=0'; \
	    printf '%s || status=1\n' $(abspath $(EMULATED_TESTS:%=$(BUILD)/tests/%)); \
	    echo 'exit $$status'; } | $(EMULATE)
