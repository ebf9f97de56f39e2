/* HotSpot's exported table (runtime/vmStructs.cpp) tells where its heap and its code cache are.
 *
 * Metaspace is not in the table. From version 16 on, a global points to a MetaspaceContext for each
 * of its two halves, which is known by its name and leads to a list of VirtualSpaceNodes
 * (memory/metaspace/). A node has its range twice, and that confirms the layout.
 */
#include "common/runtimes/anonymous/finders.h"

enum {
    MAX_ENTRIES = 1 << 14,
    MAX_NODES = 1 << 14,
    NODE_WORDS = 16,
    WORD = sizeof(uint64_t),
    CONTEXT_LIST = WORD,
    LIST_NAME = WORD,
    LIST_FIRST_NODE = 2 * WORD
};

enum fact {
    OBJECT_HEAP,
    OBJECT_HEAP_REGION,
    REGION_START,
    REGION_WORDS,
    CACHE_LOW,
    CACHE_HIGH,
    FACTS
};

struct jvm {
    struct part_search *search;
    struct reader *reader;
    const struct reader_module *module;
    uint64_t facts[FACTS]; /* a static field's address, or another's offset */
    bool has_class_space;
    bool has_other_space;
};

static uint64_t variable(const struct jvm *jvm, const char *name)
{
    return reader_word(jvm->reader, reader_export(jvm->reader, jvm->module, name));
}

static bool read_facts(struct jvm *jvm)
{
    static const char *const names[FACTS][2] = {
        [OBJECT_HEAP] = {"Universe", "_collectedHeap"},
        [OBJECT_HEAP_REGION] = {"CollectedHeap", "_reserved"},
        [REGION_START] = {"MemRegion", "_start"},
        [REGION_WORDS] = {"MemRegion", "_word_size"},
        [CACHE_LOW] = {"CodeCache", "_low_bound"},
        [CACHE_HIGH] = {"CodeCache", "_high_bound"}};
    const unsigned all = (1U << FACTS) - 1;
    struct reader *reader = jvm->reader;
    uint64_t entry = variable(jvm, "gHotSpotVMStructs");
    if (entry == 0) {
        return false;
    }
    uint64_t stride = variable(jvm, "gHotSpotVMStructEntryArrayStride");
    uint64_t type_at = variable(jvm, "gHotSpotVMStructEntryTypeNameOffset");
    uint64_t field_at = variable(jvm, "gHotSpotVMStructEntryFieldNameOffset");
    uint64_t offset_at = variable(jvm, "gHotSpotVMStructEntryOffsetOffset");
    uint64_t address_at = variable(jvm, "gHotSpotVMStructEntryAddressOffset");
    unsigned found = 0;
    for (int i = 0; i < MAX_ENTRIES && found != all; i++, entry += stride) {
        uint64_t type = reader_word(reader, entry + type_at);
        if (type == 0) {
            break;
        }
        for (unsigned fact = 0; fact < FACTS; fact++) {
            if (reader_has_text(reader, type, names[fact][0]) &&
                reader_has_text(reader, reader_word(reader, entry + field_at), names[fact][1])) {
                uint64_t address = reader_word(reader, entry + address_at);
                jvm->facts[fact] = address != 0 ? address : reader_word(reader, entry + offset_at);
                found |= 1U << fact;
            }
        }
    }
    return found == all;
}

/* What the JVM has reserved has no gap. */
static bool claim(const struct jvm *jvm, enum anonymous_part part, uint64_t start, uint64_t bytes)
{
    if (start == 0 || start + bytes <= start || !maps_cover(jvm->reader->smaps, start, bytes)) {
        return false;
    }
    part_claim(jvm->search, part, (struct range){start, start + bytes});
    return true;
}

/* A node begins with the next one's address, and its ReservedSpace's base and size. */
static bool claim_node(const struct jvm *jvm, const uint64_t *words)
{
    for (size_t i = 3; i + 1 < NODE_WORDS; i++) {
        if (words[i] == words[1] && words[i + 1] * WORD == words[2]) {
            return claim(jvm, PART_METASPACE, words[1], words[2]);
        }
    }
    return false;
}

/* A context begins with its name, and its list has the same. */
static bool visit_global(void *context, uint64_t pointer)
{
    struct jvm *jvm = context;
    uint64_t name = reader_word(jvm->reader, pointer);
    if (!range_holds(jvm->module->range, name)) {
        return false;
    }
    bool is_class_space = reader_has_text(jvm->reader, name, "class-space");
    if (!is_class_space && !reader_has_text(jvm->reader, name, "non-class-space")) {
        return false;
    }
    uint64_t list = reader_word(jvm->reader, pointer + CONTEXT_LIST);
    if (reader_word(jvm->reader, list + LIST_NAME) != name) {
        return false;
    }
    uint64_t words[NODE_WORDS] = {reader_word(jvm->reader, list + LIST_FIRST_NODE)};
    bool ok = true;
    for (int i = 0; ok && words[0] != 0; i++) {
        ok = i < MAX_NODES && reader_copy(jvm->reader, words, words[0], sizeof words) &&
             claim_node(jvm, words);
    }
    jvm->search->is_spoiled[PART_METASPACE] |= !ok;
    *(is_class_space ? &jvm->has_class_space : &jvm->has_other_space) = true;
    return jvm->has_class_space && jvm->has_other_space;
}

void java_find_parts(struct part_search *search, const struct reader_module *module)
{
    struct reader *reader = &search->reader;
    struct jvm jvm = {.search = search, .reader = reader, .module = module};
    if (!read_facts(&jvm)) {
        return;
    }
    uint64_t region = reader_word(reader, jvm.facts[OBJECT_HEAP]) + jvm.facts[OBJECT_HEAP_REGION];
    claim(&jvm, PART_JAVA_HEAP, reader_word(reader, region + jvm.facts[REGION_START]),
          reader_word(reader, region + jvm.facts[REGION_WORDS]) * WORD);
    uint64_t code = reader_word(reader, jvm.facts[CACHE_LOW]);
    claim(&jvm, PART_CODE_CACHE, code, reader_word(reader, jvm.facts[CACHE_HIGH]) - code);
    reader_scan_globals(reader, module, visit_global, &jvm);
    /* Without compressed class pointers there is no class space. */
    search->is_spoiled[PART_METASPACE] |= !jvm.has_other_space;
}
