#include "common/runtimes/frames/cpython_walk.h"

#include "common/runtimes/frames/cpython_code.h"

enum {
    OBJECT_TYPE = 8,
    TYPE_NAME = 24,
    REFERENCE_TAGS = 3, /* from 3.14 on */
    OWNED_BY_GENERATOR = 1,
    FIRST_ENTRY_OWNER = 3, /* from 3.12 on, a frame on the C stack ends each run */
    MAX_STEPS = 2048,
};

static uint64_t owner_of(const struct cpython_walk *walk, uint64_t frame)
{
    return checked_number(walk->memory, frame + walk->python->layout.frame.owner, 1);
}

static uint64_t caller_of(const struct cpython_walk *walk, uint64_t frame)
{
    return checked_word(walk->memory, frame + walk->python->layout.frame.previous);
}

static uint64_t find_entry_frame(const struct cpython_walk *walk)
{
    uint64_t frame = walk->frame;
    for (unsigned steps = walk->steps; frame != 0 && steps < MAX_STEPS; steps++) {
        if (owner_of(walk, frame) >= FIRST_ENTRY_OWNER) {
            return frame;
        }
        frame = caller_of(walk, frame);
    }
    return 0;
}

void cpython_walk_begin(struct cpython_walk *walk, const struct cpython *python,
                        struct checked *memory, uint64_t state)
{
    *walk = (struct cpython_walk){.python = python, .memory = memory};
    if (state == 0) {
        return;
    }
    const struct cpython_layout *layout = &python->layout;
    uint64_t cframe =
        layout->thread.cframe != 0 ? checked_word(memory, state + layout->thread.cframe) : 0;
    walk->frame = checked_word(memory, layout->thread.frame != 0 ? state + layout->thread.frame
                                                                 : cframe + layout->cframe.frame);
    walk->mark = python->minor >= 12 ? find_entry_frame(walk) : cframe;
}

bool cpython_walk_is_due(const struct cpython_walk *walk, uint64_t pc, struct range stack)
{
    if (walk->frame == 0 || !range_holds(walk->python->module, pc)) {
        return false;
    }
    if (walk->mark >= stack.start && stack.end > stack.start) {
        return walk->mark < stack.end;
    }
    return range_holds(walk->python->loop, pc) || range_holds(walk->python->cold_loop, pc);
}

static void begin_next_run(struct cpython_walk *walk)
{
    walk->is_at_end_of_run = false;
    if (walk->python->minor >= 12) {
        walk->mark = find_entry_frame(walk);
    } else if (walk->mark != 0) {
        walk->mark = checked_word(walk->memory, walk->mark + walk->python->layout.cframe.previous);
    }
}

/* By name, since a program that embeds Python may have its own copy of the type. An object without
 * references is being taken apart. */
static bool is_code(struct cpython_walk *walk, uint64_t object)
{
    struct checked *memory = walk->memory;
    uint64_t type = checked_word(memory, object + OBJECT_TYPE);
    if (walk->code_type == 0 &&
        checked_has_text(memory, checked_word(memory, type + TYPE_NAME), "code")) {
        walk->code_type = type;
    }
    return type != 0 && type == walk->code_type && checked_word(memory, object) != 0;
}

/* False for a frame that Python's own traceback leaves out too, since it has not begun. */
static bool describe(struct cpython_walk *walk, uint64_t frame, struct frame_text *text)
{
    const struct cpython_layout *layout = &walk->python->layout;
    struct checked *memory = walk->memory;
    uint64_t code = checked_word(memory, frame + layout->frame.code) & ~(uint64_t)REFERENCE_TAGS;
    int64_t index = 0;
    if (!is_code(walk, code)) {
        walk->is_broken = true;
        return false;
    }
    if (walk->python->minor >= 11) {
        uint64_t instruction = checked_word(memory, frame + layout->frame.instruction);
        index = (int64_t)(instruction - code - layout->code.bytes) / 2;
        if (index < checked_int(memory, code + layout->code.first_traceable) &&
            owner_of(walk, frame) != OWNED_BY_GENERATOR) {
            return false;
        }
    } else {
        index = checked_int(memory, frame + layout->frame.instruction);
        index = walk->python->minor == 9 ? index >> 1 : index;
    }
    walk->is_broken = !cpython_code_describe(walk->python, memory, code, index, text);
    return !walk->is_broken;
}

bool cpython_walk_next(struct cpython_walk *walk, struct frame_text *text)
{
    const struct cpython *python = walk->python;
    while (walk->frame != 0 && !walk->is_at_end_of_run) {
        uint64_t frame = walk->frame;
        bool is_entry = python->minor >= 12 && owner_of(walk, frame) >= FIRST_ENTRY_OWNER;
        bool is_shown = !is_entry && describe(walk, frame, text);
        walk->is_at_end_of_run =
            is_entry || python->minor < 11 ||
            (python->minor == 11 &&
             checked_number(walk->memory, frame + python->layout.frame.is_entry, 1) != 0);
        walk->is_broken = walk->is_broken || ++walk->steps == MAX_STEPS;
        walk->frame = walk->is_broken ? 0 : caller_of(walk, frame);
        if (is_shown) {
            return true;
        }
    }
    begin_next_run(walk);
    return false;
}
