# The CLI looks for the agent beside itself, then in ../lib, and for another C library's in
# ../lib/hpcmd.

.PHONY: install uninstall
ROOT = $(DESTDIR)$(PREFIX)
VERSION := $(shell sed -n 's/^.define HPCMD_VERSION "\(.*\)"/\1/p' common/version.h)

# SOURCE:PLACE. /usr/local in a file of PREFIXED becomes PREFIX.
OTHER_AGENTS := $(foreach libc,musl glibc,$(BUILD)/$(libc)/$(SONAME):lib/hpcmd/$(libc)/$(SONAME))
COPIED := $(BUILD)/$(SONAME):lib/$(SONAME) agent/hpcmd.h:include/hpcmd.h \
    $(foreach page,$(MANUALS),$(page):share/man/man$(subst .,,$(suffix $(page)))/$(notdir $(page))) \
    $(BUILD)/man/completions/hpcmd.bash:share/bash-completion/completions/hpcmd \
    $(BUILD)/man/completions/hpcmd.zsh:share/zsh/site-functions/_hpcmd \
    $(BUILD)/man/completions/hpcmd.fish:share/fish/vendor_completions.d/hpcmd.fish \
    docs/fleet/alerts.yml:share/hpcmd/alerts.yml \
    docs/fleet/hpcmd-metrics.timer:lib/systemd/system/hpcmd-metrics.timer
PREFIXED := $(BUILD)/hpcmd.pc:lib/pkgconfig/hpcmd.pc \
    docs/fleet/hpcmd-metrics.service:lib/systemd/system/hpcmd-metrics.service

from = $(firstword $(subst :, ,$(1)))
to = "$(ROOT)/$(lastword $(subst :, ,$(1)))"
built_agents = $(foreach agent,$(OTHER_AGENTS),$(if $(wildcard $(call from,$(agent))),$(agent)))

$(BUILD)/hpcmd.pc: mk/release/hpcmd.pc.in common/version.h
	$(Q)sed 's/@VERSION@/$(VERSION)/' $< >$@

install: all $(foreach file,$(COPIED) $(PREFIXED),$(call from,$(file)))
	@echo "  INSTALL $(ROOT)"
	$(Q)install -D -m 755 $(BUILD)/hpcmd "$(ROOT)/bin/hpcmd"
	$(Q)$(foreach file,$(COPIED) $(PREFIXED) $(built_agents), \
	    install -D -m 644 $(call from,$(file)) $(call to,$(file)) &&) true
	$(Q)sed -i 's|/usr/local|$(PREFIX)|' $(foreach file,$(PREFIXED),$(call to,$(file)))
	$(Q)ln -sf $(SONAME) "$(ROOT)/lib/libhpcmd.so"

uninstall:
	$(Q)rm -f "$(ROOT)/bin/hpcmd" "$(ROOT)/lib/libhpcmd.so" \
	    $(foreach file,$(COPIED) $(PREFIXED),$(call to,$(file)))
	$(Q)rm -rf "$(ROOT)/lib/hpcmd" "$(ROOT)/share/hpcmd"
