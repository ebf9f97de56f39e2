#include "common/runtimes/jvm/hotspot.h"

#include "common/runtimes/jvm/vm_structs.h"

#include <string.h>

enum {
    FIRST_VERSION = 17,
    FIRST_OPTIONAL = BLOB_CODE_BEGIN,
    CALL_WRAPPER_SLOT_OF_X86_64 = -6, /* the frames of other processors differ */
};

static const struct vm_query fields[] = {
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
    {0},
};
_Static_assert(COUNT_OF(fields) <= VM_MAX_QUERIES, "one list cannot ask for so many");

static const struct vm_query types[] = {
    {CODE_BLOCK_BYTES, "HeapBlock", NULL},
    {PC_BYTES, "PcDesc", NULL},
    {CONSTANT_BYTES, "ConstMethod", NULL},
    {POOL_BYTES, "ConstantPool", NULL},
    {0},
};

static const struct vm_query constants[] = {
    {CONSTANT_HAS_LINES, "ConstMethod::_has_linenumber_table", NULL},
    {CONSTANT_HAS_LINES, "ConstMethodFlags::_misc_has_linenumber_table", NULL},
    {CALL_WRAPPER_SLOT, "frame::entry_frame_call_wrapper_offset", NULL},
    {0},
};

struct checked_reader {
    struct vm_reader reader;
    const struct dynamic *tables;
    struct checked *memory;
};

static uint64_t find(struct vm_reader *self, const char *name)
{
    return checked_export(((struct checked_reader *)self)->tables, name).start;
}

static uint64_t number(struct vm_reader *self, uint64_t address, size_t size)
{
    return checked_number(((struct checked_reader *)self)->memory, address, size);
}

static bool has_text(struct vm_reader *self, uint64_t address, const char *text)
{
    return checked_has_text(((struct checked_reader *)self)->memory, address, text);
}

struct range hotspot_find_heap(const struct dynamic *tables, struct checked *memory)
{
    struct checked_reader checked = {{find, number, has_text}, tables, memory};
    return vm_structs_find_reservations(&checked.reader).java_heap;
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
    if (checked_export(tables, VM_STRUCTS_SYMBOL).start == 0) {
        return checked_export(tables, HOTSPOT_FUNCTION).start != 0 ? HOTSPOT_UNKNOWN : HOTSPOT_NONE;
    }
    /* The library's constructors fill the tables in, and other constructors allocate before. */
    struct checked_reader checked = {{find, number, has_text}, tables, memory};
    if (!vm_structs_look_up(&checked.reader, VM_FIELDS, fields, vm->facts) ||
        !vm_structs_look_up(&checked.reader, VM_TYPES, types, vm->facts) ||
        !vm_structs_look_up(&checked.reader, VM_CONSTANTS, constants, vm->facts)) {
        return HOTSPOT_STARTING;
    }
    vm->version = checked_int(memory, vm->facts[VM_MAJOR_VERSION]);
    bool knows_methods = has_all(vm, BLOB_CODE_BEGIN, NMETHOD_METADATA) ||
                         has_all(vm, NMETHOD_METADATA, NMETHOD_SCOPES) ||
                         has_all(vm, BLOB_CODE_OFFSET, BLOB_RELOCATION_SIZE);
    bool is_known = has_all(vm, 0, FIRST_OPTIONAL - 1) && knows_methods &&
                    vm->version >= FIRST_VERSION && vm->facts[PC_BYTES] > 0 &&
                    (int64_t)vm->facts[CALL_WRAPPER_SLOT] == CALL_WRAPPER_SLOT_OF_X86_64;
    return is_known ? HOTSPOT_KNOWN : HOTSPOT_UNKNOWN;
}
