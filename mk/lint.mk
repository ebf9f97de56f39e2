# make lint checks every file, make lint LINT_FILES='cli/main.c mk/demo' only those. Each check
# that a file passes leaves a stamp, so a second run looks only at what has changed.

.PHONY: lint lint-files

LINT := $(BUILD)/lint
LINT_GCC := $(if $(TARGET),$(CC),gcc)
LINT_FOLDERS := $(wildcard agent cli common protocol man tests mk .ci)
every_file = $(sort $(shell find $(LINT_FOLDERS) -type f \
    \( -name '*.[ch137]' -o -name '*.cc' -o -name '*.1.in' \)) $(call scripts_in,$(LINT_FOLDERS)))
# With a TARGET, only the files that the native build leaves out.
native_files = $(call suited_to,$(NATIVE_PLATFORM),$(every_file))
LINT_FILES ?= $(if $(TARGET),$(filter-out $(native_files),$(call for_target,$(every_file))), \
    $(native_files))
TIDY_SETTINGS := .clang-tidy $(wildcard tests/.clang-tidy tests/*/.clang-tidy)

scripts_in = $(shell grep -rlIE '^.!.*[/ ](ba)?sh$$' $(1) /dev/null)
lint_code = $(filter %.c %.h %.cc,$(LINT_FILES))
lint_product = $(filter-out tests/%,$(lint_code))
lint_manuals = $(filter %.1.in %.1 %.3 %.7,$(LINT_FILES))
lint_stamps = $(lint_code:%=$(LINT)/%.format) $(lint_product:%=$(LINT)/%.includes) \
    $(patsubst %,$(LINT)/%.warnings,$(filter %.c,$(lint_product))) \
    $(patsubst %,$(LINT)/%.shellcheck,$(call scripts_in,$(LINT_FILES))) \
    $(lint_manuals:%=$(LINT)/%.mandoc) $(lint_code:%=$(LINT)/%.tidy)

lint_flags = $(strip \
    $(if $(filter %.cc,$<),-std=c++17 -D_GNU_SOURCE -I., \
    $(if $(filter agent/% $(IN_PROCESS:%=tests/fuzz/%.c) common/heap/%_win32.c,$<),$(AGENT_FLAGS), \
    $(if $(filter tests/%,$<),$(TEST_FLAGS) -isystem $(DEPS)/include,$(CLI_FLAGS)))))

# By default the analyzer explores 225,000 nodes a function, which takes several seconds a file.
ANALYZER_BOUND := -Xclang -analyzer-config -Xclang max-nodes=30000

lint:
	$(Q)$(MAKE) --no-print-directory -k -Otarget -j$$(nproc) lint-files

# Expanded only when asked for, so that other goals do not search the tree.
lint-files: $(if $(filter lint-files,$(MAKECMDGOALS)),$(LINT_FILES) $(lint_stamps))
	@echo "  LINT    $(words $(LINT_FILES)) files are clean"

stamp = mkdir -p $(@D) && touch $@

$(LINT)/%.format: % .clang-format
	$(Q)clang-format --dry-run --Werror $< && $(stamp)

$(LINT)/%.includes: % mk/check-includes
	$(Q)mk/check-includes $< && $(stamp)

# gcc finds truncations and uninitialised values only while it optimises.
$(LINT)/%.warnings: % mk/lint.mk | $(DEPS_LIBS) $(GENERATED)
	$(Q)mkdir -p $(@D)
	$(Q)$(LINT_GCC) $(lint_flags) -Werror -O2 -MMD -MP -MT $@ -MF $@.d -S $< -o /dev/null
	$(Q)clang $(CLANG_TARGET) $(lint_flags) -Werror -fsyntax-only $< && $(stamp)

$(LINT)/%.tidy: % $(TIDY_SETTINGS) mk/lint.mk | $(DEPS_LIBS) $(GENERATED)
	$(Q)mkdir -p $(@D)
	$(Q)$(LINT_GCC) $(lint_flags) -w -MM -MP -MT $@ -MF $@.d $<
	$(Q)clang-tidy --quiet $< -- $(CLANG_TARGET) $(lint_flags) -w -fno-caret-diagnostics \
	    $(ANALYZER_BOUND) && $(stamp)

$(LINT)/%.shellcheck: %
	$(Q)shellcheck --external-sources $< && $(stamp)

$(LINT)/%.1.in.mandoc: $(BUILD)/%.1
	$(Q)mandoc -Tlint $< && $(stamp)

$(LINT)/%.mandoc: %
	$(Q)mandoc -Tlint $< && $(stamp)

-include $(if $(wildcard $(LINT)),$(shell find $(LINT) -name '*.d'))
