/* This follows cpu/x86/frame_x86.hpp, memory/heap.cpp and code/{nmethod,scopeDesc}.cpp.
 *
 * An interpreted frame has a frame pointer, with its method and place at fixed slots below. A
 * compiled one has a fixed size, and a table that maps each call in it to a chain of scopes, one
 * for each method that is inlined there. A caller that is not at such a call shows that a step went
 * wrong, and ends the stack.
 */
#include "common/runtimes/jvm/java_frame.h"

#include "common/runtimes/jvm/method.h"

enum {
    WORD = 8,
    SENDER_SP_SLOT = 1, /* in words below the frame pointer */
    METHOD_SLOT = 3,
    BYTECODE_SLOT = 8,
    FREE_SEGMENT = 0xff,
    MAX_HOPS = 4096,
    MAX_FRAME_BYTES = 16 << 20,
};

static inline uint64_t word_of(const struct java_frame *frame, uint64_t base,
                               enum hotspot_fact field)
{
    return checked_word(frame->memory, base + frame->vm->facts[field]);
}

static inline uint64_t int_of(const struct java_frame *frame, uint64_t base,
                              enum hotspot_fact field)
{
    return (uint32_t)checked_int(frame->memory, base + frame->vm->facts[field]);
}

struct range java_frame_code(const struct hotspot *vm, struct checked *memory)
{
    if (checked_word(memory, vm->facts[CALL_STUB_RETURN]) == 0) {
        return (struct range){0};
    }
    uint64_t low = checked_word(memory, vm->facts[CACHE_LOW]);
    return (struct range){low, max_u64(low, checked_word(memory, vm->facts[CACHE_HIGH]))};
}

static void read_code_cache(struct java_frame *frame)
{
    uint64_t queue = word_of(frame, 0, INTERPRETER_CODE);
    frame->interpreter.start = word_of(frame, queue, QUEUE_BUFFER);
    frame->interpreter.end = frame->interpreter.start + int_of(frame, queue, QUEUE_LIMIT);
    frame->call_stub = word_of(frame, 0, CALL_STUB_RETURN);
    uint64_t list = word_of(frame, 0, CACHE_HEAPS);
    for (size_t i = 0; i < min_u64(int_of(frame, list, LIST_LENGTH), JAVA_CODE_HEAPS); i++) {
        uint64_t heap = checked_word(frame->memory, word_of(frame, list, LIST_DATA) + i * WORD);
        uint64_t space = heap + frame->vm->facts[CODE_HEAP_MEMORY];
        frame->heaps[i] = (struct code_heap){
            {word_of(frame, space, SPACE_LOW), word_of(frame, space, SPACE_HIGH)},
            word_of(frame, heap + frame->vm->facts[CODE_HEAP_MAP], SPACE_LOW),
            int_of(frame, heap, CODE_HEAP_SHIFT) % 64};
    }
}

/* A byte for each segment of the heap says how far back to look for the start of its block. */
static uint64_t find_blob_in(const struct java_frame *frame, const struct code_heap *heap,
                             uint64_t pc)
{
    const uint64_t *facts = frame->vm->facts;
    uint64_t segment = (pc - heap->range.start) >> heap->shift;
    for (size_t hops = 0; hops < MAX_HOPS; hops++) {
        uint64_t back = checked_number(frame->memory, heap->map + segment, 1);
        if (back == FREE_SEGMENT || back > segment) {
            return 0;
        }
        if (back == 0) {
            uint64_t block = heap->range.start + (segment << heap->shift);
            uint64_t blob = block + facts[CODE_BLOCK_BYTES];
            bool is_used = checked_number(frame->memory, block + facts[CODE_BLOCK_USED], 1) != 0;
            return is_used && pc - blob < int_of(frame, blob, BLOB_SIZE) ? blob : 0;
        }
        segment -= back;
    }
    return 0;
}

static uint64_t find_blob(const struct java_frame *frame, uint64_t pc)
{
    for (size_t i = 0; i < JAVA_CODE_HEAPS; i++) {
        if (range_holds(frame->heaps[i].range, pc)) {
            return find_blob_in(frame, &frame->heaps[i], pc);
        }
    }
    return 0;
}

/* `top` is just above the frame's return address. */
static void leave(struct java_frame *frame, const struct java_position *at, uint64_t top)
{
    if (top > at->sp && top - at->sp < MAX_FRAME_BYTES && top % WORD == 0) {
        frame->caller = (struct java_position){checked_word(frame->memory, top - WORD), top,
                                               checked_word(frame->memory, top - WORD - WORD)};
    }
}

static bool read_interpreted(struct java_frame *frame, const struct java_position *at)
{
    if (at->fp - at->sp >= MAX_FRAME_BYTES) {
        return false;
    }
    frame->method = checked_word(frame->memory, at->fp - (uint64_t)METHOD_SLOT * WORD);
    uint64_t place = checked_word(frame->memory, at->fp - (uint64_t)BYTECODE_SLOT * WORD);
    struct range code = method_bytecodes(frame->vm, frame->memory, frame->method);
    frame->index = range_holds(code, place) ? (int64_t)(place - code.start) : METHOD_NO_INDEX;
    leave(frame, at, at->fp + WORD + WORD);
    /* The arguments were spread out below where a compiled caller had its sp. */
    uint64_t sp = checked_word(frame->memory, at->fp - (uint64_t)SENDER_SP_SLOT * WORD);
    frame->caller.sp = sp - frame->caller.sp < MAX_FRAME_BYTES ? sp : frame->caller.sp;
    return frame->method != 0 && (range_holds(code, place) || code.start == code.end);
}

/* Returns the table of calls, and sets where the scopes and their methods are. */
static struct range find_tables(struct java_frame *frame, uint64_t blob)
{
    const struct hotspot *vm = frame->vm;
    if (!hotspot_has(vm, NMETHOD_IMMUTABLE)) {
        frame->scopes = word_of(frame, blob, NMETHOD_SCOPES_BEGIN);
        frame->metadata = blob + int_of(frame, blob, NMETHOD_METADATA);
        return (struct range){blob + int_of(frame, blob, NMETHOD_PCS),
                              blob + int_of(frame, blob, NMETHOD_DEPENDENCIES)};
    }
    uint64_t data = word_of(frame, blob, NMETHOD_IMMUTABLE);
    frame->scopes = data + int_of(frame, blob, NMETHOD_SCOPES);
    frame->metadata =
        hotspot_has(vm, BLOB_MUTABLE)
            ? word_of(frame, blob, BLOB_MUTABLE) + int_of(frame, blob, BLOB_RELOCATION_SIZE)
            : blob + int_of(frame, blob, BLOB_DATA_OFFSET) +
                  (uint16_t)int_of(frame, blob, NMETHOD_METADATA);
    return (struct range){data + int_of(frame, blob, NMETHOD_PCS), frame->scopes};
}

/* 0 unless a call returns there. */
static uint32_t find_scope(struct java_frame *frame, uint64_t blob, uint64_t return_address)
{
    uint64_t code = hotspot_has(frame->vm, BLOB_CODE_BEGIN)
                        ? word_of(frame, blob, BLOB_CODE_BEGIN)
                        : blob + int_of(frame, blob, BLOB_CODE_OFFSET);
    struct range calls = find_tables(frame, blob);
    uint64_t size = frame->vm->facts[PC_BYTES];
    for (uint64_t low = 0, high = (calls.end - calls.start) / size; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        uint64_t call = calls.start + middle * size;
        uint64_t address = code + (uint64_t)(int64_t)(int32_t)int_of(frame, call, PC_OFFSET);
        if (address == return_address) {
            return (uint32_t)int_of(frame, call, PC_SCOPE);
        }
        low = address < return_address ? middle + 1 : low;
        high = address < return_address ? high : middle;
    }
    return 0;
}

/* False for a call that the JVM itself never walks past, and around which sp may have moved. */
static bool read_compiled(struct java_frame *frame, const struct java_position *at, uint64_t blob)
{
    frame->scope = find_scope(frame, blob, at->return_address);
    /* A deoptimized frame returns to a stub, and keeps its own address in a slot. */
    if (frame->scope == 0 && at->return_address >= blob + int_of(frame, blob, NMETHOD_STUBS)) {
        uint64_t slot = at->sp + int_of(frame, blob, NMETHOD_ORIGINAL_PC);
        frame->scope = find_scope(frame, blob, checked_word(frame->memory, slot));
    }
    return frame->scope != 0;
}

static bool read_blob(struct java_frame *frame, const struct java_position *at, uint64_t blob,
                      bool is_first)
{
    uint64_t name = word_of(frame, blob, BLOB_NAME);
    bool is_compiled = checked_has_text(frame->memory, name, "nmethod");
    if (!is_compiled && !checked_has_text(frame->memory, name, "native nmethod")) {
        frame->memory->lasting = NULL; /* a stub may have pushed more than its size says */
    } else {
        uint64_t id = int_of(frame, blob, NMETHOD_ID);
        frame->identity = id != 0 ? (id << 32 | id) * 0x9e3779b97f4a7c15U ^ blob << 16 : 0;
        if (!is_compiled || !read_compiled(frame, at, blob)) {
            frame->method = word_of(frame, blob, NMETHOD_METHOD);
        }
        if (is_compiled && frame->scope == 0) {
            return is_first;
        }
    }
    leave(frame, at, at->sp + int_of(frame, blob, BLOB_FRAME_WORDS) * WORD);
    return true;
}

bool java_frame_read(struct java_frame *frame, const struct java_position *at, bool is_first)
{
    struct checked *memory = frame->memory;
    /* Unless the last frame was a method's, `sp` and `fp` may be anything. */
    struct lasting_pages *for_stack = is_first ? NULL : memory->lasting;
    frame->caller.return_address = frame->method = frame->identity = frame->scope = 0;
    frame->index = METHOD_NO_INDEX;
    memory->lasting = frame->lasting; /* the JVM gives no page of its code cache back */
    if (is_first) {
        read_code_cache(frame);
    }
    if (at->return_address == frame->call_stub) {
        memory->lasting = for_stack;
        leave(frame, at, at->fp + WORD + WORD);
        return true;
    }
    bool ok = true;
    if (range_holds(frame->interpreter, at->return_address)) {
        memory->lasting = for_stack;
        ok = read_interpreted(frame, at);
        memory->lasting = ok && frame->index != METHOD_NO_INDEX ? frame->lasting : for_stack;
    } else {
        uint64_t blob = find_blob(frame, at->return_address);
        ok = blob == 0 || read_blob(frame, at, blob, is_first);
    }
    /* Native code calls Java only through the stub above. */
    if (!range_holds(frame->code, frame->caller.return_address)) {
        frame->caller.return_address = 0;
    }
    return ok;
}

bool java_frame_next(struct java_frame *frame, struct java_place *place)
{
    *place = (struct java_place){frame->method, frame->index,
                                 frame->identity != 0 ? frame->identity + frame->scope : 0};
    frame->method = 0;
    if (frame->scope == 0) {
        return place->method != 0;
    }
    uint64_t at = frame->scopes + frame->scope;
    frame->scope = method_read_number(frame->vm, frame->memory, &at);
    uint64_t number = method_read_number(frame->vm, frame->memory, &at);
    place->method = checked_word(frame->memory, frame->metadata + (number - 1) * WORD);
    place->index = (int64_t)method_read_number(frame->vm, frame->memory, &at) - 1;
    return true;
}
