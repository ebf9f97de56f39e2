/* The walk of a stack in a process that runs Python or Java.
 *
 * Python's frames take the place of the interpreter's loops. The interpreter's other frames between
 * two of Python's only pass the call on, and would fill the stack, so they are left out. Generated
 * code of the JVM is stepped through by its own tables.
 */
#include "agent/track/runtime_names.h"
#include "agent/track/runtimes_linux.h"
#include "agent/track/unwind_rules.h"
#include "common/runtimes/frames/cpython_walk.h"
#include "common/runtimes/jvm/java_frame.h"
#include "common/runtimes/jvm/method.h"

enum {
    MAX_STEPS = 8 * STACK_MAX_DEPTH
};

/* It lies in the call stack's scratch space, since the thread's own stack may be small. */
struct walk {
    struct call_stack *stack;
    struct position at;
    struct range *readable;
    struct range readable_now;
    bool is_cut;
    struct checked memory;
    struct frame_text text;
    const struct cpython *python;
    struct cpython_walk in_python;
    bool has_asked_python;
    uint32_t python_depth; /* of the stack, after the last of Python's frames */
    struct java_frame in_java;
    struct java_position java_at;
    struct java_place java_place;
};

_Static_assert(sizeof(struct walk) <= STACK_SCRATCH_BYTES, "the scratch space is too small");

static bool has_room(const struct walk *walk)
{
    return walk->stack->depth < STACK_MAX_DEPTH;
}

static void push(struct walk *walk, uint64_t frame)
{
    if (has_room(walk)) {
        walk->stack->frames[walk->stack->depth++] = frame;
    } else {
        walk->is_cut = true;
    }
}

/* A guess may lead off the stack, into memory that will be gone by the next time. */
static void distrust_stack(struct walk *walk)
{
    walk->readable_now = *walk->readable;
    walk->readable = &walk->readable_now;
}

static void ask_python(struct walk *walk, bool is_on_stack)
{
    if (walk->python != NULL && !walk->has_asked_python) {
        walk->has_asked_python = true;
        walk->memory.lasting = NULL;
        uint64_t state = runtimes_python_thread(&walk->memory, is_on_stack);
        walk->memory.lasting = &runtimes_pages;
        cpython_walk_begin(&walk->in_python, walk->python, &walk->memory, state);
    }
}

/* False if the run has no frame to show. */
static bool push_python_run(struct walk *walk)
{
    uint32_t before = walk->stack->depth;
    while (!walk->is_cut && cpython_walk_next(&walk->in_python, &walk->text)) {
        push(walk, runtime_names_add(&walk->text, LANGUAGE_PYTHON));
        walk->python_depth = walk->stack->depth;
    }
    return walk->stack->depth > before;
}

/* For a frame of the interpreter's module. Returns whether it is to be left out. */
static bool pass_interpreter(struct walk *walk, uint64_t pc, struct range extent)
{
    ask_python(walk, true);
    bool is_between = walk->python_depth > 0 && walk->in_python.frame != 0;
    return (cpython_walk_is_due(&walk->in_python, pc, extent) && push_python_run(walk)) ||
           is_between;
}

/* Python knows its callers even where the native ones are lost. */
static void finish_python(struct walk *walk)
{
    if (!walk->stack->complete) {
        ask_python(walk, false);
    } else if (walk->in_python.frame != 0 && walk->python_depth > 0) {
        walk->stack->depth = walk->python_depth;
    }
    walk->stack->complete &= walk->in_python.frame == 0 && !walk->in_python.is_broken;
    while (walk->in_python.frame != 0 && !walk->is_cut) {
        push_python_run(walk);
    }
}

static bool push_java(struct walk *walk, const struct java_place *place)
{
    uint64_t address = place->key != 0 ? runtime_names_recall(place->key) : 0;
    if (address == 0) {
        if (!method_describe(walk->in_java.vm, &walk->memory, place->method, place->index,
                             &walk->text)) {
            return false;
        }
        address = runtime_names_add(&walk->text, LANGUAGE_JAVA);
        if (place->key != 0) {
            runtime_names_remember(place->key, address);
        }
    }
    push(walk, address);
    return true;
}

/* These two return whether the walk goes on. */
static bool step_native(struct walk *walk, rule_follower *follow)
{
    uint64_t pc = walk->at.pc;
    uint64_t sp = walk->at.sp;
    union rule rule = unwind_find_rule(&walk->at);
    if (unwind_is_guess(rule) || walk->at.sp_is_bound) {
        distrust_stack(walk);
        walk->in_java.lasting = NULL; /* it may lead to what is left of an earlier frame */
    }
    bool goes_on = rule.is.kind != RULE_END && follow(rule, &walk->at, walk->readable);
    walk->stack->complete = rule.is.kind == RULE_END;
    if (walk->python == NULL || !range_holds(walk->python->module, pc) ||
        !pass_interpreter(walk, pc, (struct range){sp, goes_on ? max_u64(sp, walk->at.sp) : sp})) {
        push(walk, pc | (uint64_t)rule.is.alias << CODE_ALIAS_SHIFT);
    }
    return goes_on;
}

static bool step_java(struct walk *walk, bool is_first)
{
    struct java_frame *frame = &walk->in_java;
    distrust_stack(walk);
    walk->java_at = (struct java_position){walk->at.pc + 1, walk->at.sp, walk->at.fp};
    if (!java_frame_read(frame, &walk->java_at, is_first)) {
        return false;
    }
    while (!walk->is_cut && java_frame_next(frame, &walk->java_place)) {
        if (!push_java(walk, &walk->java_place)) {
            return false;
        }
    }
    walk->at = (struct position){
        .pc = frame->caller.return_address - 1, .sp = frame->caller.sp, .fp = frame->caller.fp};
    return frame->caller.return_address != 0;
}

void unwind_walk_mixed(const struct position *start, rule_follower *follow, struct range *readable,
                       struct call_stack *stack)
{
    struct walk *walk = memset(stack->scratch, 0, sizeof *walk);
    walk->stack = stack;
    walk->at = *start;
    walk->readable = readable;
    walk->python = runtimes_python();
    walk->in_java.vm = runtimes_hotspot();
    walk->in_java.memory = &walk->memory;
    walk->in_java.lasting = &runtimes_pages;
    walk->in_java.code = runtimes_java_code(&walk->memory);
    stack->depth = 0;
    stack->complete = false;
    bool goes_on = true;
    bool was_java = false;
    for (size_t steps = 0; goes_on && !walk->is_cut && steps < MAX_STEPS; steps++) {
        bool is_java = range_holds(walk->in_java.code, walk->at.pc);
        goes_on = unwind_may_be_code(walk->at.pc) &&
                  (is_java ? step_java(walk, !was_java) : step_native(walk, follow));
        was_java = is_java;
    }
    finish_python(walk);
    stack->complete &= !walk->is_cut;
    stack->hash = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        stack->hash = unwind_hash(stack->hash, stack->frames[i]);
    }
}
