/* Makes each local variable of each running function a root of its thread. It follows PyThreadState
 * and _PyInterpreterFrame, before 3.11 PyFrameObject.
 */
#include "common/runtimes/python/reader.h"

enum {
    THREAD_NEXT = 8,
    MAX_THREADS = 1 << 16,
    MAX_FRAMES = 1 << 20, /* of all threads */
    MAX_LOCALS = 1024,
    MAX_CHUNKS = 1024, /* of one thread */
    /* A pthread_t lies at most this far from its thread's pointer. */
    THREAD_POINTER_BYTES = 4096,
    /* Of _PyStackChunk: */
    CHUNK_SIZE = 8,
    CHUNK_TOP = 16,
    CHUNK_DATA = 24
};

static const struct host_thread *find_thread(const struct reader *reader, uint64_t id)
{
    const struct host_threads *threads = reader->build.image->threads;
    for (size_t i = 0; id != 0 && i < threads->list.count; i++) {
        const struct host_thread *thread = &threads->list.items[i];
        if (!thread->is_agent && !thread->is_gone && thread->pointer - id < THREAD_POINTER_BYTES) {
            return thread;
        }
    }
    return NULL;
}

/* A chunk is a part of some mapping, and so far a root that belongs to no thread. What lies above
 * its top is left over from calls that have returned. */
static void take_chunk(struct reader *reader, const struct host_thread *thread, struct range chunk,
                       uint64_t top)
{
    root_list *roots = &reader->heap->roots;
    for (size_t i = 0; i < roots->count; i++) {
        struct root_range whole = roots->items[i];
        if (whole.kind == ROOT_MAPPING && range_holds(whole.range, chunk.start) &&
            chunk.end <= whole.range.end && top > chunk.start && top <= chunk.end &&
            (chunk.start | chunk.end | top) % WORD == 0) {
            roots->items[i].range.end = chunk.start;
            whole.range.start = chunk.end;
            READER_PUSH(reader, roots, whole);
            READER_PUSH(reader, roots,
                        (struct root_range){{chunk.start, top}, ROOT_FRAME, thread, NULL});
            return;
        }
    }
}

static void take_chunks(struct reader *reader, const struct host_thread *thread, uint64_t state,
                        size_t *budget)
{
    const struct python_build *build = &reader->build;
    uint64_t chunk = python_word(build, state + build->offsets->datastack_chunk);
    uint64_t top = python_word(build, state + build->offsets->datastack_chunk + WORD);
    for (size_t i = 0; chunk != 0 && *budget > 0 && i < MAX_CHUNKS; i++, --*budget) {
        take_chunk(reader, thread,
                   (struct range){chunk, chunk + python_word(build, chunk + CHUNK_SIZE)}, top);
        chunk = python_word(build, chunk);
        top = chunk + CHUNK_DATA + python_word(build, chunk + CHUNK_TOP) * WORD;
    }
}

/* Before 3.11 a frame is an object, which the interpreter's globals lead to. */
static void drop_from_frame(struct reader *reader, uint64_t place)
{
    struct block_ref block;
    if (reader->build.minor < 11 && index_find(&reader->heap->index, place, &block) &&
        layouts_of(reader->layouts, block)->is_counted) {
        struct layout layout = *layouts_of(reader->layouts, block);
        layout.words &= ~layouts_words(place - block.address, place - block.address + WORD);
        *layouts_slot(reader->layouts, block) = layouts_intern(reader->layouts, layout);
    }
}

static void add_frame(struct reader *reader, const struct host_thread *thread, uint64_t frame)
{
    const struct python_build *build = &reader->build;
    const struct python_offsets *offsets = build->offsets;
    /* Since 3.14, the lowest bit of a frame's reference says that it is borrowed. */
    uint64_t code = python_word(build, frame + offsets->frame_code) & ~UINT64_C(1);
    const struct class *class = classes_of(reader, code);
    if (class == NULL || class->kind != KIND_CODE) {
        return;
    }
    const char *function = strings_text(reader, python_word(build, code + offsets->code_name));
    uint64_t names = python_word(build, code + offsets->code_locals);
    uint64_t count = min_u64(python_word(build, names + OB_SIZE), MAX_LOCALS);
    for (uint64_t i = 0; function != NULL && i < count; i++) {
        uint64_t place = frame + offsets->frame_locals + i * WORD;
        uint64_t value = python_word(build, place) & ~UINT64_C(1);
        const char *name =
            strings_name(reader, python_word(build, names + offsets->tuple_items + i * WORD));
        struct block_ref block;
        if (name != NULL && index_find(&reader->heap->index, value, &block)) {
            struct buffer text = {0};
            buffer_printf(&text, "%s(): %s", function, name);
            variables_begin(reader, thread, buffer_text(&text));
            variables_add(reader, value);
            buffer_free(&text);
            drop_from_frame(reader, place);
        }
    }
}

/* The outermost frame comes first, since an inner one mostly borrows its values. */
static void add_thread(struct reader *reader, uint64_t state, size_t *budget)
{
    const struct python_build *build = &reader->build;
    const struct python_offsets *offsets = build->offsets;
    const struct host_thread *thread =
        find_thread(reader, python_word(build, state + offsets->thread_id));
    if (thread == NULL) {
        return;
    }
    if (build->minor >= 11) {
        take_chunks(reader, thread, state, budget);
    }
    uint64_t frame = python_word(build, state + offsets->thread_frame);
    if (build->minor == 11 || build->minor == 12) {
        frame = python_word(build, frame + offsets->cframe_frame);
    }
    address_list frames = {0};
    /* A list that was damaged into a ring comes back to its middle entry. */
    for (; frame != 0 && *budget > 0 &&
           (frames.count == 0 || frames.items[frames.count / 2] != frame);
         frame = python_word(build, frame + offsets->frame_previous), --*budget) {
        READER_PUSH(reader, &frames, frame);
    }
    for (size_t i = frames.count; i-- > 0;) {
        add_frame(reader, thread, frames.items[i]);
    }
    ARRAY_FREE(&frames);
}

void variables_add_locals(struct reader *reader)
{
    const struct python_build *build = &reader->build;
    size_t budget = MAX_FRAMES;
    struct id_map seen = {0};
    uint64_t interpreter = python_first_interpreter(build);
    for (int i = 0; interpreter != 0 && i < PYTHON_MAX_INTERPRETERS; i++) {
        for (uint64_t state = python_first_thread(build, interpreter);
             state != 0 && seen.count < MAX_THREADS && id_map_get(&seen, state) == 0;
             state = python_word(build, state + THREAD_NEXT)) {
            uint64_t *is_seen = id_map_slot(&seen, state);
            if (is_seen == NULL) {
                reader->layouts->failed = true;
                break;
            }
            *is_seen = 1;
            add_thread(reader, state, &budget);
        }
        interpreter = python_next_interpreter(build, interpreter);
    }
    id_map_free(&seen);
}
