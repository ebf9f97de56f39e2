#include "common/runtimes/frames/cpython.h"

#include "common/runtimes/python/version.h"

#include <stdio.h>
#include <string.h>

enum {
    FIRST_WITH_DEBUG_OFFSETS = 13,
    TYPE_NAME = 24,
    TYPE_BYTES = 32,
    THREAD_NEXT = 8,
    THREAD_INTERPRETER = 16,
    MAX_LISTED = 1 << 16,
    COLD_SPREAD_BYTES = 32 * 1024,
    MIN_COLD_JUMPS = 16,
};

/* clang-format off */
static const struct cpython_layout layouts[] = {
    /* runtime, interpreter, thread, cframe, frame, code, string */
    {{16, 32}, {0, 8},  {176, 24, 0},  {0, 0},  {24, 32, 104, 0, 0},  {176, 40, 104, 112, 120, 0},   {48, 72}},
    {{16, 32}, {0, 8},  {176, 24, 48}, {0, 8},  {24, 32, 96, 0, 0},   {176, 40, 104, 112, 120, 0},   {48, 72}},
    {{24, 40}, {0, 16}, {152, 0, 56},  {8, 16}, {48, 32, 56, 69, 68}, {184, 72, 112, 128, 136, 168}, {48, 72}},
    {{24, 40}, {0, 72}, {136, 0, 56},  {0, 8},  {8, 0, 56, 70, 0},    {192, 68, 112, 128, 136, 176}, {40, 56}},
    {{0, 0},   {0, 0},  {152, 72, 0},  {0, 0},  {8, 0, 56, 70, 0},    {200, 68, 112, 128, 136, 184}, {40, 56}},
    {{0, 0},   {0, 0},  {152, 72, 0},  {0, 0},  {8, 0, 56, 74, 0},    {208, 68, 112, 128, 136, 192}, {40, 56}},
};
/* clang-format on */
_Static_assert(COUNT_OF(layouts) == PYTHON_KNOWN_MINORS, "each version needs its layout");

/* The start of _Py_DebugOffsets, with which the runtime's state begins. */
struct debug_offsets {
    char cookie[8];
    uint64_t version, free_threaded;
    uint64_t runtime_bytes, finalizing, interpreters;
    uint64_t interpreter_bytes, id, next, threads;
};

static bool read_debug_offsets(struct cpython *python, struct checked *memory)
{
    struct debug_offsets offsets;
    if (!checked_covers(memory, python->runtime, sizeof offsets)) {
        return false;
    }
    peek_copy(&offsets, python->runtime, sizeof offsets);
    python->layout.runtime.finalizing = (uint16_t)offsets.finalizing;
    python->layout.runtime.interpreters = (uint16_t)offsets.interpreters;
    python->layout.interpreter.next = (uint16_t)offsets.next;
    python->layout.interpreter.threads = (uint16_t)offsets.threads;
    return memcmp(offsets.cookie, "xdebugpy", sizeof offsets.cookie) == 0 &&
           offsets.free_threaded == 0 &&
           (offsets.finalizing | offsets.interpreters | offsets.next | offsets.threads) <=
               UINT16_MAX;
}

/* The target of an x86-64 jump at this byte of the loop, if it lies outside the loop; else 0. */
static uint64_t jump_target(const struct cpython *python, const uint8_t *code, size_t at)
{
    int32_t distance = 0;
    memcpy(&distance, code + at + 1, sizeof distance);
    uint64_t target = python->loop.start + at + 1 + sizeof distance + (uint64_t)(int64_t)distance;
    bool is_jump = code[at] == 0xe9 || (code[at - 1] == 0x0f && (code[at] & 0xf0) == 0x80);
    return is_jump && range_holds(python->module, target) && !range_holds(python->loop, target)
               ? target
               : 0;
}

static bool is_near(uint64_t left, uint64_t right)
{
    return left - right + COLD_SPREAD_BYTES < 2 * (uint64_t)COLD_SPREAD_BYTES;
}

/* Python 3.9 leaves no mark on the C stack, so its loop must be known by its code. A stripped build
 * has no symbol for the cold part, but that is where most jumps out of the loop go. The first pass
 * is Boyer and Moore's majority vote on their targets. */
static struct range find_cold_loop(const struct cpython *python, struct checked *memory)
{
    size_t size = python->loop.end - python->loop.start;
    const uint8_t *code = checked_view(memory, python->loop.start, size);
    uint64_t favourite = 0;
    size_t lead = 0;
    for (size_t at = 1; code != NULL && at + sizeof(int32_t) < size; at++) {
        uint64_t target = jump_target(python, code, at);
        if (target != 0) {
            favourite = lead == 0 ? target : favourite;
            lead = is_near(target, favourite) ? lead + 1 : lead - 1;
        }
    }
    struct range cold = {favourite, favourite};
    for (size_t at = 1; lead >= MIN_COLD_JUMPS && at + sizeof(int32_t) < size; at++) {
        uint64_t target = jump_target(python, code, at);
        if (target != 0 && is_near(target, favourite)) {
            cold = (struct range){min_u64(cold.start, target), max_u64(cold.end, target)};
        }
    }
    return cold;
}

bool cpython_find(struct cpython *python, const struct dynamic *tables, struct checked *memory)
{
    struct range loop = checked_export(tables, CPYTHON_LOOP);
    if (loop.start == 0) {
        return false;
    }
    uint64_t variable = checked_export(tables, "Py_Version").start;
    struct python_version version = variable != 0
                                        ? python_version_decode(checked_word(memory, variable))
                                        : python_version_infer(tables);
    *python = (struct cpython){.minor = version.minor,
                               .module = tables->extent,
                               .runtime = checked_export(tables, "_PyRuntime").start,
                               .loop = loop};
    if (!python_version_is_known(version) || python->runtime == 0) {
        return true;
    }
    python->layout = layouts[python->minor - PYTHON_FIRST_MINOR];
    /* A free-threaded build, and one that traces references, has larger objects. */
    uint64_t code_type = checked_export(tables, "PyCode_Type").start;
    python->is_known =
        checked_has_text(memory, checked_word(memory, code_type + TYPE_NAME), "code") &&
        checked_word(memory, code_type + TYPE_BYTES) == python->layout.code.bytes &&
        (python->minor < FIRST_WITH_DEBUG_OFFSETS || read_debug_offsets(python, memory));
    if (python->minor == PYTHON_FIRST_MINOR) {
        python->cold_loop = find_cold_loop(python, memory);
    }
    return true;
}

void cpython_explain(const struct cpython *python, char *note, size_t size)
{
    char name[48] = "this Python";
    if (python->minor != 0) {
        snprintf(name, sizeof name, "this build of Python 3.%u", python->minor);
    }
    snprintf(note, size,
             "the frames of %s cannot be read, so the stacks have only native ones; hpcmd knows "
             "the releases of CPython 3.%d to 3.%d that have a GIL",
             name, PYTHON_FIRST_MINOR, PYTHON_LAST_MINOR);
}

bool cpython_is_finalizing(const struct cpython *python, struct checked *memory)
{
    return checked_word(memory, python->runtime + python->layout.runtime.finalizing) != 0;
}

static bool runs_frames(const struct cpython_layout *layout, struct checked *memory, uint64_t state)
{
    uint64_t place =
        layout->thread.frame != 0
            ? state + layout->thread.frame
            : checked_word(memory, state + layout->thread.cframe) + layout->cframe.frame;
    return checked_word(memory, place) != 0;
}

/* The newest interpreter comes first, and its frames are the innermost. */
uint64_t cpython_find_thread(const struct cpython *python, struct checked *memory, uint64_t pthread)
{
    const struct cpython_layout *layout = &python->layout;
    size_t seen = 0;
    uint64_t interpreter = checked_word(memory, python->runtime + layout->runtime.interpreters);
    while (interpreter != 0 && seen++ < MAX_LISTED) {
        uint64_t state = checked_word(memory, interpreter + layout->interpreter.threads);
        while (checked_word(memory, state + THREAD_INTERPRETER) == interpreter &&
               seen++ < MAX_LISTED) {
            if (checked_word(memory, state + layout->thread.id) == pthread &&
                runs_frames(layout, memory, state)) {
                return state;
            }
            state = checked_word(memory, state + THREAD_NEXT);
        }
        interpreter = checked_word(memory, interpreter + layout->interpreter.next);
    }
    return 0;
}
