# make test-mimalloc walks the heaps of conda-forge's mimalloc 3, and that of the copy inside its
# pyarrow. It fetches them once, which takes micromamba.
MIMALLOCS ?= 3.1.5 3.2.8 3.3.2 3.4.1
CONDA = $(abspath $(BUILD))/conda

.PHONY: test-mimalloc

$(CONDA)/mimalloc-%/conda-meta:
	$(Q)micromamba create -y -q -p $(@D) --override-channels -c conda-forge mimalloc=$* >/dev/null

$(CONDA)/pyarrow/conda-meta:
	$(Q)micromamba create -y -q -p $(@D) --override-channels -c conda-forge pyarrow-core >/dev/null

test-mimalloc: all $(MIMALLOCS:%=$(CONDA)/mimalloc-%/conda-meta) $(CONDA)/pyarrow/conda-meta \
    $(addprefix $(BUILD)/tests/,e2e/mimalloc conda/pyarrow hosts/mimalloc_heap tools/ReadDump.class)
	$(Q)for version in $(MIMALLOCS); do \
	    $(BUILD)/tests/e2e/mimalloc $(CONDA)/mimalloc-$$version/lib/libmimalloc.so.3 </dev/null || \
	    exit; done
	$(Q)$(BUILD)/tests/conda/pyarrow $(CONDA)/pyarrow/bin/python </dev/null
