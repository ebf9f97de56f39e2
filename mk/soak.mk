# make soak runs the long form of tests/e2e/soak.c; make test runs a short one.

.PHONY: soak

SOAK_ATTACHES ?= 1000
SOAK_COMMANDS ?= 100000

soak: packages-test
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) all $(BUILD)/tests/e2e/soak \
	    $(BUILD)/tests/hosts/watchful
	$(Q)SOAK_ATTACHES=$(SOAK_ATTACHES) SOAK_COMMANDS=$(SOAK_COMMANDS) CK_TIMEOUT_MULTIPLIER=30 \
	    $(BUILD)/tests/e2e/soak </dev/null
