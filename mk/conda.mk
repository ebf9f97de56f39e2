# Tests on conda-forge's programs, which are too large for CI. Each is fetched once, by micromamba.
#
# make test-mimalloc  the heaps of mimalloc 3, and that of the copy inside pyarrow
# make test-linked    the allocators that valkey, redis, pyarrow, polars and ruff bring
MIMALLOCS ?= 3.1.5 3.2.8 3.3.2 3.4.1
LINKED_PROGRAMS := valkey-server redis-server pyarrow-core polars ruff
CONDA ?= $(abspath $(BUILD))/conda
CONDA_CREATE = micromamba create -y -q -p $(@D) --override-channels -c conda-forge

.PHONY: test-mimalloc test-linked

$(CONDA)/mimalloc-%/conda-meta:
	$(Q)$(CONDA_CREATE) mimalloc=$* >/dev/null

$(LINKED_PROGRAMS:%=$(CONDA)/%/conda-meta): $(CONDA)/%/conda-meta:
	$(Q)$(CONDA_CREATE) $* >/dev/null

test-mimalloc: all $(MIMALLOCS:%=$(CONDA)/mimalloc-%/conda-meta) $(CONDA)/pyarrow-core/conda-meta \
    $(addprefix $(BUILD)/tests/,e2e/mimalloc e2e/verdict conda/pyarrow hosts/mimalloc_heap \
    hosts/free_pages tools/ReadDump.class)
	$(Q)for version in $(MIMALLOCS); do \
	    $(BUILD)/tests/e2e/mimalloc $(CONDA)/mimalloc-$$version/lib/libmimalloc.so.3 </dev/null && \
	    $(BUILD)/tests/e2e/verdict $(CONDA)/mimalloc-$$version/lib/libmimalloc.so.3 </dev/null || \
	    exit; done
	$(Q)$(BUILD)/tests/conda/pyarrow $(CONDA)/pyarrow-core/bin/python </dev/null

test-linked: packages-test all $(LINKED_PROGRAMS:%=$(CONDA)/%/conda-meta) $(BUILD)/tests/conda/programs
	$(Q)$(BUILD)/tests/conda/programs $(CONDA) </dev/null
