# make deb and make dist leave a Debian package and a tarball in build/. Both hold the agents for
# glibc and for musl. The tarball's hpcmd is linked statically. make test-release checks them.

.PHONY: deb dist test-release release-parts run-release

ARCHITECTURE = $(shell dpkg --print-architecture)
DEB = $(BUILD)/hpcmd_$(VERSION)_$(ARCHITECTURE).deb
DIST = $(BUILD)/hpcmd-$(VERSION)-linux-$(shell uname -m).tar.gz
# The C library on which test-release tries the tarball; see mk/libcs.mk.
OLD_LIBC ?= bullseye

release-parts: FORCE
	$(Q)mk/install-packages build target-musl
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) TARGET=musl all

# $(1) is the kind of package, and $(2) its prefix.
stage = rm -rf $(BUILD)/$(1) && \
    $(MAKE) --no-print-directory install DESTDIR=$(BUILD)/$(1) PREFIX=$(2)

deb: release-parts
	$(Q)$(call stage,deb,/usr)
	$(Q)mk/release/finish-tree $(BUILD)/deb/usr $(SOURCES) libiberty-dev
	$(Q)mk/release/pack-deb $(BUILD)/deb $(VERSION) $(DEB)

dist: release-parts
	$(Q)$(call stage,dist,/usr/local)
	$(Q)cp $(BUILD)/musl/hpcmd $(BUILD)/dist/usr/local/bin
	$(Q)mk/release/finish-tree $(BUILD)/dist/usr/local $(SOURCES) libiberty-dev libc6-dev \
	    libdw-dev libjansson-dev zlib1g-dev libzstd-dev liblzma-dev libbz2-dev
	$(Q)tar -czf $(DIST) -C $(BUILD)/dist/usr --sort=name --owner=0 --group=0 --numeric-owner \
	    --transform 's|^local|$(notdir $(DIST:.tar.gz=))|' local
	@echo "  PACK    $(DIST)"

run-release: $(BUILD)/tests/release/packages $(BUILD)/tests/hosts/few_blocks \
    $(OTHER_LIBCS)/$(OLD_LIBC)/hosts/few_blocks
	$(Q)DEB=$(abspath $(DEB)) DIST=$(abspath $(DIST)) OLD_LIBC=$(OTHER_LIBCS)/$(OLD_LIBC) $< \
	    </dev/null

test-release: packages-release deb dist
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) run-release

# make test-earlier builds the last release from git, and mixes its CLI and agent with today's.
EARLIER_VERSION := 0.2.0
EARLIER_COMMIT := 8e95ca3
# Each list of keys goes on from the one before it.
EARLIER_KEYS := $(patsubst %,$(CURDIR)/tests/data/keys-%.txt,0.1.0 $(EARLIER_VERSION))
EARLIER := $(abspath $(BUILD))/$(EARLIER_VERSION)
.PHONY: test-earlier

$(EARLIER)/build/hpcmd $(EARLIER)/build/libhpcmd.so &: | $(SOURCES)/libunwind
	$(Q)mk/release/check-out $(EARLIER_COMMIT) $(EARLIER)
	$(Q)$(EARLIER)/mk/install-packages build
	$(Q)$(MAKE) --no-print-directory -C $(EARLIER) SOURCES=$(abspath $(SOURCES)) \
	    build/libhpcmd.so build/hpcmd

test-earlier: all $(BUILD)/tests/e2e/compatibility $(BUILD)/tests/hosts/few_blocks \
    $(BUILD)/tests/hosts/holdings $(EARLIER)/build/hpcmd $(EARLIER)/build/libhpcmd.so
	$(Q)$(BUILD)/tests/e2e/compatibility $(EARLIER)/build '$(EARLIER_KEYS)' </dev/null
