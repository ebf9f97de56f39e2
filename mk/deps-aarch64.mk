# Two files of libunwind 1.6 are edited as they are compiled for aarch64.

# It gives up on a function that signs its return address, as all do in current distributions. Here
# it passes over that instruction, and agent/runtime/libunwind_guards_aarch64.c reads the address.
EDITS_dwarf/parser := -e '1i unsigned long libunwind_read_return (unsigned long);' \
    -e 's/case DW_CFA_GNU_window_save:/& break;/' \
    -e 's/ret = dwarf_get (c, c->loc\[rs->ret_addr_column\], &ip);/ret = 0; \
        ip = libunwind_read_return (DWARF_GET_LOC (c->loc[rs->ret_addr_column]));/'
PROOF_dwarf/parser := ip = libunwind_read_return

# Its test of the pc takes pages to be 4 KiB, and needs a pipe. Its callers have tested the pc.
EDITS_aarch64/step := -e 's/c->validate = 1;/c->validate = 0;/'
PROOF_aarch64/step := c->validate = 0;

$(DEPS)/libunwind/edited/%.c: mk/deps-aarch64.mk | $(SOURCES)/libunwind
	$(Q)mkdir -p $(@D)
	$(Q)sed $(EDITS_$*) $(SOURCES)/libunwind/src/$(*D)/G$(*F).c >$@
	$(Q)grep -q '$(PROOF_$*)' $@ || { echo "this libunwind is not 1.6" >&2; exit 1; }

EDITED_OBJECTS := $(DEPS)/libunwind/dwarf/Lparser.o $(DEPS)/libunwind/aarch64/Lstep.o
$(DEPS)/libunwind/dwarf/Lparser.o: $(DEPS)/libunwind/edited/dwarf/parser.c
$(DEPS)/libunwind/aarch64/Lstep.o: $(DEPS)/libunwind/edited/aarch64/step.c
$(EDITED_OBJECTS): source_of = $(filter %.c,$^)
$(EDITED_OBJECTS): LIBRARY_FLAGS += -DUNW_LOCAL_ONLY -I$(SOURCES)/libunwind/src/aarch64
