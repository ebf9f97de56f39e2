# The manual page and the shells' completions, which man/generate.c fills in from the command table.

COMPLETIONS := $(patsubst %.in,$(BUILD)/%,$(wildcard man/completions/*.in))
MANUALS := $(BUILD)/man/hpcmd.1 man/hpcmd.3 man/hpcmd-protocol.7
GENERATOR_OBJECTS := $(patsubst %.c,$(BUILD)/obj/cli/%.o,$(wildcard man/*.c))

$(BUILD)/man/generate: $(GENERATOR_OBJECTS) $(filter $(BUILD)/obj/cli/cli/memory/%,$(CLI_OBJECTS)) \
    $(BASIC_SOURCES:%.c=$(BUILD)/obj/cli/%.o)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ -ljansson -lm -o $@

$(BUILD)/man/hpcmd.1 $(COMPLETIONS): $(BUILD)/%: %.in $(BUILD)/man/generate
	@echo "  MAN     $@"
	$(Q)mkdir -p $(@D)
	$(Q)$(BUILD)/man/generate <$< >$@

-include $(GENERATOR_OBJECTS:.o=.d)
