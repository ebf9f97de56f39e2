# hpcmd.exe, and the tests under Wine. make TARGET=windows test runs tests/win32/cases.txt;
# SHORT=1 keeps to the cases marked for CI, and TESTS='e2e/leaks win32/run' to those files.

PRODUCTS += $(BUILD)/hpcmd.exe
# The stub is for ptrace. cli.rules.mk builds the tests and their hosts in its own way.
LEFT_OUT += cli/attach/elf.c cli/attach/stub.c tests/hosts/% tests/support/%
CHOSEN_TESTS := $(TESTS)
override TESTS :=
