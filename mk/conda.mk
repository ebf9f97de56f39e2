# Tests on conda-forge's programs, which are too large for CI. Each is fetched once, by micromamba.
#
# make test-mimalloc  the heaps of mimalloc 3, and that of the copy inside pyarrow
# make test-linked    the allocators that valkey, redis, pyarrow, polars and ruff bring, and
#                     jemalloc 4
# make test-python    the objects of each version of Python, and builds that are not known
PYTHONS ?= 3.9 3.10 3.11 3.12 3.13 3.14
MIMALLOCS ?= 3.1.5 3.2.8 3.3.2 3.4.1
LINKED_PROGRAMS := valkey-server redis-server pyarrow-core polars ruff
CONDA ?= $(abspath $(BUILD))/conda
CONDA_CREATE = micromamba create -y -q -p $(@D) --override-channels -c conda-forge

.PHONY: test-python test-mimalloc test-linked

$(CONDA)/mimalloc-%/conda-meta:
	$(Q)$(CONDA_CREATE) mimalloc=$* >/dev/null

$(LINKED_PROGRAMS:%=$(CONDA)/%/conda-meta): $(CONDA)/%/conda-meta:
	$(Q)$(CONDA_CREATE) $* >/dev/null

$(CONDA)/jemalloc4/conda-meta:
	$(Q)$(CONDA_CREATE) jemalloc=4.5.0 >/dev/null

test-mimalloc: all $(MIMALLOCS:%=$(CONDA)/mimalloc-%/conda-meta) $(CONDA)/pyarrow-core/conda-meta \
    $(addprefix $(BUILD)/tests/,e2e/mimalloc e2e/verdict conda/pyarrow hosts/mimalloc_heap \
    hosts/free_pages tools/ReadDump.class)
	$(Q)for version in $(MIMALLOCS); do \
	    $(BUILD)/tests/e2e/mimalloc $(CONDA)/mimalloc-$$version/lib/libmimalloc.so.3 </dev/null && \
	    $(BUILD)/tests/e2e/verdict $(CONDA)/mimalloc-$$version/lib/libmimalloc.so.3 </dev/null || \
	    exit; done
	$(Q)$(BUILD)/tests/conda/pyarrow $(CONDA)/pyarrow-core/bin/python </dev/null

test-linked: packages-test all $(LINKED_PROGRAMS:%=$(CONDA)/%/conda-meta) \
    $(CONDA)/jemalloc4/conda-meta $(addprefix $(BUILD)/tests/,conda/programs hosts/plugged)
	$(Q)$(BUILD)/tests/conda/programs $(CONDA) </dev/null

$(CONDA)/py3.%/conda-meta:
	$(Q)$(CONDA_CREATE) python=3.$* >/dev/null

$(CONDA)/free-threaded/conda-meta:
	$(Q)$(CONDA_CREATE) python-freethreading=3.14 >/dev/null

test-python: packages-test all $(addprefix $(BUILD)/tests/,e2e/python_objects conda/python_builds \
    hosts/forgetful) $(patsubst %,$(CONDA)/%/conda-meta,$(PYTHONS:%=py%) py3.8 free-threaded)
	$(Q)for version in $(PYTHONS); do \
	    $(BUILD)/tests/e2e/python_objects $(CONDA)/py$$version/bin/python </dev/null || exit; done
	$(Q)$(BUILD)/tests/conda/python_builds $(CONDA) </dev/null
