# make test-names checks the owners that hpcmd names in programs that were not written for it. It
# builds them once from Debian's sources, under NAMES_DIR. NAMES='redis nginx' checks only those.
# make hold-names NAMES=redis fills one, prints its pid and figures, and leaves it running.

.PHONY: test-names hold-names

NAMES ?= redis memcached nginx ninja xml-analyze
NAMES_DIR ?= $(BUILD)/names
NAMED_PROGRAMS = $(NAMES:%=$(NAMES_DIR)/bin/%)

$(NAMES_DIR)/bin/%:
	@echo "  BUILD   $*"
	$(Q)nice -n 19 tests/names/build $* $(NAMES_DIR)

hold-names: NAMES_FLAGS = --hold
test-names hold-names: packages-names
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) all $(NAMED_PROGRAMS)
	$(Q)/usr/bin/python3 -Bu tests/names/check.py $(NAMES_FLAGS) $(BUILD)/hpcmd $(NAMED_PROGRAMS)
