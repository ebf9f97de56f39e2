# make test-valgrind  compares hpcmd run --leak-check with valgrind on all of the test's programs.
# make test takes only the first few.

.PHONY: test-valgrind

test-valgrind: packages-valgrind all \
    $(addprefix $(BUILD)/tests/,e2e/leak_check_valgrind hosts/leaving hosts/losses)
	$(Q)$(BUILD)/tests/e2e/leak_check_valgrind all </dev/null
