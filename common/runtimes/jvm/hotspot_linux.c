#include "common/runtimes/jvm/hotspot.h"

#include <string.h>

enum {
    FIRST_VERSION = 17,
    FIRST_OPTIONAL = BLOB_CODE_BEGIN,
    MAX_ENTRIES = 1 << 14,
    CALL_WRAPPER_SLOT_OF_X86_64 = -6, /* the frames of other processors differ */
};

struct wanted {
    enum hotspot_fact fact;
    const char *name;
    const char *field;
};

static const struct wanted fields[] = {
    {VM_MAJOR_VERSION, "Abstract_VM_Version", "_vm_major_version"},
    {CACHE_LOW, "CodeCache", "_low_bound"},
    {CACHE_HIGH, "CodeCache", "_high_bound"},
    {CACHE_HEAPS, "CodeCache", "_heaps"},
    {LIST_LENGTH, "GrowableArrayBase", "_len"},
    {LIST_DATA, "GrowableArray<int>", "_data"},
    {CODE_HEAP_MEMORY, "CodeHeap", "_memory"},
    {CODE_HEAP_MAP, "CodeHeap", "_segmap"},
    {CODE_HEAP_SHIFT, "CodeHeap", "_log2_segment_size"},
    {SPACE_LOW, "VirtualSpace", "_low"},
    {SPACE_HIGH, "VirtualSpace", "_high"},
    {CODE_BLOCK_USED, "HeapBlock::Header", "_used"},
    {INTERPRETER_CODE, "AbstractInterpreter", "_code"},
    {QUEUE_BUFFER, "StubQueue", "_stub_buffer"},
    {QUEUE_LIMIT, "StubQueue", "_buffer_limit"},
    {CALL_STUB_RETURN, "StubRoutines", "_call_stub_return_address"},
    {BLOB_NAME, "CodeBlob", "_name"},
    {BLOB_SIZE, "CodeBlob", "_size"},
    {BLOB_FRAME_WORDS, "CodeBlob", "_frame_size"},
    {BLOB_DATA_OFFSET, "CodeBlob", "_data_offset"},
    {BLOB_CODE_BEGIN, "CodeBlob", "_code_begin"},
    {BLOB_CODE_OFFSET, "CodeBlob", "_code_offset"},
    {BLOB_MUTABLE, "CodeBlob", "_mutable_data"},
    {BLOB_RELOCATION_SIZE, "CodeBlob", "_relocation_size"},
    {NMETHOD_METHOD, "CompiledMethod", "_method"},
    {NMETHOD_METHOD, "nmethod", "_method"},
    {NMETHOD_SCOPES_BEGIN, "CompiledMethod", "_scopes_data_begin"},
    {NMETHOD_ID, "nmethod", "_compile_id"},
    {NMETHOD_STUBS, "nmethod", "_stub_offset"},
    {NMETHOD_ORIGINAL_PC, "nmethod", "_orig_pc_offset"},
    {NMETHOD_PCS, "nmethod", "_scopes_pcs_offset"},
    {NMETHOD_DEPENDENCIES, "nmethod", "_dependencies_offset"},
    {NMETHOD_METADATA, "nmethod", "_metadata_offset"},
    {NMETHOD_IMMUTABLE, "nmethod", "_immutable_data"},
    {NMETHOD_SCOPES, "nmethod", "_scopes_data_offset"},
    {PC_OFFSET, "PcDesc", "_pc_offset"},
    {PC_SCOPE, "PcDesc", "_scope_decode_offset"},
    {METHOD_CONSTANT, "Method", "_constMethod"},
    {CONSTANT_POOL, "ConstMethod", "_constants"},
    {CONSTANT_FLAGS, "ConstMethod", "_flags"},
    {CONSTANT_FLAGS, "ConstMethod", "_flags._flags"},
    {CONSTANT_CODE_SIZE, "ConstMethod", "_code_size"},
    {CONSTANT_NAME, "ConstMethod", "_name_index"},
    {POOL_HOLDER, "ConstantPool", "_pool_holder"},
    {POOL_FILE, "ConstantPool", "_source_file_name_index"},
    {CLASS_NAME, "Klass", "_name"},
    {SYMBOL_LENGTH, "Symbol", "_length"},
    {SYMBOL_BODY, "Symbol", "_body"},
    {OBJECT_HEAP, "Universe", "_collectedHeap"},
    {OBJECT_HEAP_REGION, "CollectedHeap", "_reserved"},
    {REGION_START, "MemRegion", "_start"},
    {REGION_WORDS, "MemRegion", "_word_size"},
    {0},
};

static const struct wanted types[] = {
    {CODE_BLOCK_BYTES, "HeapBlock", NULL},
    {PC_BYTES, "PcDesc", NULL},
    {CONSTANT_BYTES, "ConstMethod", NULL},
    {POOL_BYTES, "ConstantPool", NULL},
    {0},
};

static const struct wanted constants[] = {
    {CONSTANT_HAS_LINES, "ConstMethod::_has_linenumber_table", NULL},
    {CONSTANT_HAS_LINES, "ConstMethodFlags::_misc_has_linenumber_table", NULL},
    {CALL_WRAPPER_SLOT, "frame::entry_frame_call_wrapper_offset", NULL},
    {0},
};

/* The names of the variables that say where a table is, and how its entries are laid out. */
static const struct table {
    const struct wanted *wanted;
    const char *start, *stride, *name, *value, *field, *address;
} tables_of_facts[] = {
    {fields, "gHotSpotVMStructs", "gHotSpotVMStructEntryArrayStride",
     "gHotSpotVMStructEntryTypeNameOffset", "gHotSpotVMStructEntryOffsetOffset",
     "gHotSpotVMStructEntryFieldNameOffset", "gHotSpotVMStructEntryAddressOffset"},
    {types, "gHotSpotVMTypes", "gHotSpotVMTypeEntryArrayStride",
     "gHotSpotVMTypeEntryTypeNameOffset", "gHotSpotVMTypeEntrySizeOffset", NULL, NULL},
    {constants, "gHotSpotVMIntConstants", "gHotSpotVMIntConstantEntryArrayStride",
     "gHotSpotVMIntConstantEntryNameOffset", "gHotSpotVMIntConstantEntryValueOffset", NULL, NULL},
};

static uint64_t variable(const struct dynamic *tables, struct checked *memory, const char *name)
{
    return name != NULL ? checked_word(memory, checked_export(tables, name).start) : 0;
}

/* False if the table is empty. Each offset, size and constant fits in 32 bits. */
static bool read_table(struct hotspot *vm, const struct dynamic *tables, struct checked *memory,
                       const struct table *table)
{
    uint64_t entry = variable(tables, memory, table->start);
    uint64_t stride = variable(tables, memory, table->stride);
    uint64_t name_at = variable(tables, memory, table->name);
    uint64_t value_at = variable(tables, memory, table->value);
    uint64_t field_at = variable(tables, memory, table->field);
    uint64_t address_at = variable(tables, memory, table->address);
    size_t count = 0;
    for (; stride != 0 && count < MAX_ENTRIES; count++, entry += stride) {
        uint64_t name = checked_word(memory, entry + name_at);
        uint64_t initial = checked_number(memory, name, 1);
        if (name == 0) {
            break;
        }
        for (const struct wanted *wanted = table->wanted; wanted->name != NULL; wanted++) {
            if ((uint8_t)wanted->name[0] != initial ||
                !checked_has_text(memory, name, wanted->name) ||
                (wanted->field != NULL &&
                 !checked_has_text(memory, checked_word(memory, entry + field_at),
                                   wanted->field))) {
                continue;
            }
            uint64_t address = address_at != 0 ? checked_word(memory, entry + address_at) : 0;
            vm->facts[wanted->fact] =
                address != 0 ? address : (uint64_t)(int64_t)checked_int(memory, entry + value_at);
        }
    }
    return count > 0;
}

static bool has_all(const struct hotspot *vm, int first, int last)
{
    while (first <= last && hotspot_has(vm, (enum hotspot_fact)first)) {
        first++;
    }
    return first > last;
}

enum hotspot_state hotspot_find(struct hotspot *vm, const struct dynamic *tables,
                                struct checked *memory)
{
    for (size_t i = 0; i < HOTSPOT_FACTS; i++) {
        vm->facts[i] = HOTSPOT_ABSENT;
    }
    if (checked_export(tables, tables_of_facts[0].start).start == 0) {
        return checked_export(tables, HOTSPOT_FUNCTION).start != 0 ? HOTSPOT_UNKNOWN : HOTSPOT_NONE;
    }
    /* The library's constructors fill the tables in, and other constructors allocate before. */
    for (size_t i = 0; i < COUNT_OF(tables_of_facts); i++) {
        if (!read_table(vm, tables, memory, &tables_of_facts[i])) {
            return HOTSPOT_STARTING;
        }
    }
    vm->version = checked_int(memory, vm->facts[VM_MAJOR_VERSION]);
    bool knows_methods = has_all(vm, BLOB_CODE_BEGIN, NMETHOD_METADATA) ||
                         has_all(vm, NMETHOD_METADATA, NMETHOD_SCOPES) ||
                         has_all(vm, BLOB_CODE_OFFSET, BLOB_RELOCATION_SIZE);
    return has_all(vm, 0, FIRST_OPTIONAL - 1) && knows_methods && vm->version >= FIRST_VERSION &&
                   vm->facts[PC_BYTES] > 0 &&
                   (int64_t)vm->facts[CALL_WRAPPER_SLOT] == CALL_WRAPPER_SLOT_OF_X86_64
               ? HOTSPOT_KNOWN
               : HOTSPOT_UNKNOWN;
}
