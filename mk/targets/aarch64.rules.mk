$(LIBRARIES)/fetched:
	@echo "  FETCH   libraries for arm64"
	$(Q)mk/fetch-debian this arm64 $(@D) $(LIBRARY_PACKAGES)
	$(Q)ln -sf ../../../lib/$(TRIPLE)/libz.so.1 $(@D)/usr/lib/$(TRIPLE)/libz.so
	$(Q)touch $@

$(GENERATED): | $(LIBRARIES)/fetched
