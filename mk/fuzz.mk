# Each tests/fuzz/NAME.c is a libFuzzer target, under ASan and UBSan. make fuzz gives each
# FUZZ_SECONDS of CPU time, and FUZZ='dump reply' runs only those. Corpus, log and findings stay in
# build/fuzz/NAME.

.PHONY: fuzz

FUZZ ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_SECONDS ?= 600
FUZZED := $(BUILD)/fuzz
# -O0 compiles in a sixth of the time, which suits a run on the seeds alone.
FUZZ_LEVEL ?= -O1
FUZZ_FLAGS := $(FUZZ_LEVEL) -g1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
FUZZ_RUNS = $(FUZZ:%=run-fuzz/%)
.PHONY: $(FUZZ_RUNS)

FUZZ_SOURCES := $(filter-out %/attach/stub.c,$(CLI_SOURCES)) $(wildcard tests/fuzz/support/*.c)
FUZZ_OBJECTS := $(FUZZ_SOURCES:%.c=$(FUZZED)/obj/%.o)
# These damage the memory of their own process, and read it as the agent does. The agent's memory
# comes from ASan too, so cli/memory/guard.o goes first, and wins.
IN_PROCESS := google_tcmalloc heap jemalloc mimalloc python walkers
IN_PROCESS_OBJECTS := $(patsubst %.c,$(FUZZED)/agent/%.o,$(ENGINE_SOURCES) \
    $(filter $(addprefix agent/,allocators/% process/% runtime/% snapshot/% track/%),$(AGENT_SOURCES)))

# These run on a thread that has no thread-local data, which the instrumentation would use.
$(FUZZED)/agent/agent/runtime/file_call_linux.o $(filter $(FUZZED)/obj/common/os/cpu_%,\
    $(FUZZ_OBJECTS)): FUZZ_FLAGS := $(FUZZ_LEVEL) -g1
$(FUZZED)/obj/cli/main.o: FUZZ_FLAGS += -Dmain=cli_main

$(FUZZED)/obj/%.o: %.c | $(DEPS_LIBS) $(GENERATED)
	@echo "  CC      $< (fuzzed)"
	$(Q)mkdir -p $(@D)
	$(Q)clang $(TEST_FLAGS) -isystem $(DEPS)/include -ffunction-sections -w $(FUZZ_FLAGS) \
	    -MMD -MP -c $< -o $@

$(FUZZED)/agent/%.o: %.c | $(DEPS_LIBS) $(GENERATED)
	@echo "  CC      $< (fuzzed agent)"
	$(Q)mkdir -p $(@D)
	$(Q)clang $(AGENT_FLAGS) -w $(FUZZ_FLAGS) -MMD -MP -c $< -o $@

$(FUZZED)/agent.a: $(IN_PROCESS_OBJECTS) $(BASIC_SOURCES:%.c=$(FUZZED)/obj/%.o) \
    $(filter $(FUZZED)/obj/cli/memory/% $(FUZZED)/obj/tests/%,$(FUZZ_OBJECTS))
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(FUZZED)/all.a: $(FUZZ_OBJECTS) $(BUILD)/obj/cli/cli/attach/stub.o
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(FUZZED)/core/fuzzer: private CLI_LIBS += -Wl,--defsym=counters_start=__start___sancov_cntrs \
    -Wl,--defsym=counters_end=__stop___sancov_cntrs
$(FUZZED)/options/fuzzer: $(FUZZED)/agent.a
$(FUZZED)/jemalloc/fuzzer: private CLI_LIBS += -ljemalloc
$(FUZZED)/walkers/fuzzer: private CLI_LIBS += -Wl,-rpath,$(abspath $(FUZZED))/walkers
$(FUZZED)/walkers/fuzzer: | $(FUZZED)/walkers/libmallocng.so

$(FUZZED)/walkers/libmallocng.so: tests/fuzz/libraries/mallocng.c
	$(Q)mkdir -p $(@D) && clang -shared -fPIC -nostdlib -Wl,-Bsymbolic $< \
	    /usr/lib/$$(uname -m)-linux-musl/libc.a -o $@

link_fuzzer = mkdir -p $(@D) && clang $(FUZZ_FLAGS) -fsanitize=fuzzer $^ \
    -Wl,--allow-multiple-definition,--gc-sections $(CLI_LIBS) $(DEPS_LIBS) -o $@

$(IN_PROCESS:%=$(FUZZED)/%/fuzzer): $(FUZZED)/%/fuzzer: $(FUZZED)/agent/tests/fuzz/%.o \
    $(FUZZED)/obj/cli/memory/guard.o $(FUZZED)/agent.a
	$(Q)$(link_fuzzer)

$(FUZZED)/%/fuzzer: $(FUZZED)/obj/tests/fuzz/%.o $(FUZZED)/obj/cli/memory/guard.o $(FUZZED)/all.a
	$(Q)$(link_fuzzer)

$(FUZZED)/seeds: tests/fuzz/seeds.py tests/fuzz/reply.commands $(BUILD)/hpcmd \
    $(addprefix $(BUILD)/tests/hosts/,few_blocks doomed doomed_static)
	$(Q)rm -rf $@ && /usr/bin/python3 -B $< $(abspath $(wordlist 3,6,$^) $@)

.PRECIOUS: $(FUZZED)/obj/%.o $(FUZZED)/%/fuzzer

$(FUZZ_RUNS): run-fuzz/%: $(FUZZED)/%/fuzzer $(FUZZED)/seeds
	$(Q)cd $(<D) && mkdir -p corpus && $(CURDIR)/tests/fuzz/run $(FUZZ_SECONDS) ./fuzzer \
	    -timeout=30 $(FUZZ_OPTIONS) corpus ../seeds/$* >log 2>&1 </dev/null || \
	    { tail -n 60 log; exit 1; }
	@echo "  FUZZ    $*: $$(sed -n 's/^stat::number_of_executed_units: *//p' $(<D)/log) runs"

fuzz:
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) --keep-going --output-sync $(FUZZ_RUNS)

-include $(FUZZ_OBJECTS:.o=.d) $(IN_PROCESS_OBJECTS:.o=.d) $(wildcard $(FUZZED)/*/tests/fuzz/*.d)
