# The CLI looks for the agent beside itself, then in ../lib.

.PHONY: install uninstall
ROOT = $(DESTDIR)$(PREFIX)
manual_path = "$(ROOT)/share/man/man$(subst .,,$(suffix $(1)))/$(notdir $(1))"

install: all
	install -D -m 755 $(BUILD)/hpcmd "$(ROOT)/bin/hpcmd"
	install -D -m 644 $(BUILD)/$(SONAME) "$(ROOT)/lib/$(SONAME)"
	ln -sf $(SONAME) "$(ROOT)/lib/libhpcmd.so"
	install -D -m 644 agent/hpcmd.h "$(ROOT)/include/hpcmd.h"
	$(foreach page,$(MANUALS),install -D -m 644 $(page) $(call manual_path,$(page)) &&) true

uninstall:
	rm -f "$(ROOT)/bin/hpcmd" "$(ROOT)/lib/$(SONAME)" "$(ROOT)/lib/libhpcmd.so" \
	    "$(ROOT)/include/hpcmd.h" $(foreach page,$(MANUALS),$(call manual_path,$(page)))
