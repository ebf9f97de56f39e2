.PHONY: run-races
run-tests: run-races

$(BUILD)/races: tests/races/agent.c $(BUILD)/libhpcmd.so
	$(Q)$(CC) $(TEST_FLAGS) $(CFLAGS) $< $(LINK_AGENT) -pthread -o $@

# ThreadSanitizer needs a part of the address space that ASLR may give away. It reports to a file,
# since the agent's thread has no standard error.
run-races: $(BUILD)/races
	$(Q)rm -f $<.report.*
	$(Q)TSAN_OPTIONS='halt_on_error=1 log_path=$<.report' \
	    setarch --addr-no-randomize $< </dev/null || { cat $<.report.*; exit 1; }
