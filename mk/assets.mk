# The CLI's pages are written as real .html, .css and .js files. Each cli/PATH becomes
# "cli/PATH.inc", its bytes and a closing 0, for a C file to include in an array.

ASSETS := $(patsubst %,$(BUILD)/generated/%.inc, \
    $(shell find cli -name '*.html' -o -name '*.css' -o -name '*.js'))

$(ASSETS): $(BUILD)/generated/%.inc: %
	$(Q)mkdir -p $(@D)
	$(Q){ od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g'; echo 0; } >$@

# Every object waits for these already, and from its first build on knows what it includes.
$(GENERATED): | $(ASSETS)
