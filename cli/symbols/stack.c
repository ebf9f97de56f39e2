#include "cli/symbols/stack.h"

#include <string.h>

#include "common/array.h"
#include "common/heap/names.h"
#include "common/text.h"

enum {
    MAX_WRAPPER_INSIDES = 2
};

static bool is_of_agent(const json_t *frame)
{
    return strstr(text_base_name(json_get_text(frame, "module")), "libhpcmd") != NULL;
}

void stack_resolve(struct frames *frames, json_t *site)
{
    frames_resolve(frames, site);
    json_t *kept = json_array();
    size_t i = 0;
    json_t *frame = NULL;
    json_array_foreach (json_object_get(site, "frames"), i, frame) {
        bool is_leading_new = json_array_size(kept) == 0 &&
                              text_starts_with(json_get_text(frame, "function"), "operator new");
        if (!is_of_agent(frame) && !is_leading_new) {
            json_array_append(kept, frame);
        }
    }
    json_object_set_new(site, "frames", kept);
}

bool stack_hides_caller(const json_t *frame)
{
    /* An inlined function may have only its bare name. */
    static const char *const folders[] = {"/include/c++/", "/library/alloc/src/",
                                          "/library/core/src/", "/library/std/src/"};
    bool hides = names_is_wrapper(json_get_text(frame, "function"));
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        hides = hides || strstr(json_get_text(frame, "file"), folders[i]) != NULL;
    }
    return hides;
}

static bool is_unnamed(const json_t *frame)
{
    const char *function = json_get_text(frame, "function");
    return function[0] == '\0' || strstr(function, "+0x") != NULL;
}

/* The insides of a wrapper are inlined, or in a stripped program have no names. */
static bool is_inside(const json_t *frame)
{
    return is_unnamed(frame) || json_get_flag(frame, "inlined");
}

static size_t count_wrapper_insides(const json_t *frames)
{
    size_t count = 0;
    while (count < MAX_WRAPPER_INSIDES && is_inside(json_array_get(frames, count))) {
        count++;
    }
    return names_is_allocator(json_get_text(json_array_get(frames, count), "function")) ? count : 0;
}

static bool is_of_runtimes_library(const json_t *frame)
{
    static const char *const packages[] = {"java.", "javax.", "jdk.", "sun.", "com.sun."};
    const char *function = json_get_text(frame, "function");
    const char *file = json_get_text(frame, "file");
    if (strcmp(json_get_text(frame, "language"), "python") == 0) {
        return text_starts_with(file, "<frozen ") ||
               (strstr(file, "/python3.") != NULL && strstr(file, "-packages/") == NULL);
    }
    bool found = strstr(function, " node:") != NULL;
    for (size_t i = 0; i < COUNT_OF(packages); i++) {
        found = found || text_starts_with(function, packages[i]);
    }
    return found;
}

bool stack_is_of_virtual_machine(const json_t *frame)
{
    static const char *const names[] = {"python", "libpython", "libjvm.so", "node", "libnode.so"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        found = found || text_starts_with(text_base_name(json_get_text(frame, "module")), names[i]);
    }
    return found;
}

/* Under a runtime, one native frame says which library allocated. The runtime's own library is
 * shown by the function that the program called, and the rest goes to the program's frames. */
static size_t tell_by_runtime(const json_t *frames, size_t first, const json_t **shown,
                              size_t capacity)
{
    size_t total = json_array_size(frames);
    size_t count = 0;
    for (size_t i = 0; i < first && count == 0 && capacity > 1; i++) {
        const json_t *frame = json_array_get(frames, i);
        if (!stack_hides_caller(frame) && !stack_is_of_virtual_machine(frame) &&
            !is_unnamed(frame)) {
            shown[count++] = frame;
        }
    }
    size_t start = first;
    for (size_t i = first, called = first; i < total; i++) {
        const json_t *frame = json_array_get(frames, i);
        if (frames_is_of_runtime(frame) && !is_of_runtimes_library(frame)) {
            start = called;
            break;
        }
        called = frames_is_of_runtime(frame) ? i : called;
    }
    for (size_t i = start; i < total && count < capacity; i++) {
        if (frames_is_of_runtime(json_array_get(frames, i))) {
            shown[count++] = json_array_get(frames, i);
        }
    }
    return count;
}

size_t stack_telling_frames(const json_t *site, const json_t **shown, size_t capacity)
{
    const json_t *frames = json_object_get(site, "frames");
    size_t total = json_array_size(frames);
    for (size_t i = 0; i < total; i++) {
        if (frames_is_of_runtime(json_array_get(frames, i))) {
            return tell_by_runtime(frames, i, shown, capacity);
        }
    }
    size_t count = 0;
    for (size_t i = count_wrapper_insides(frames); i < total && count < capacity; i++) {
        if (!stack_hides_caller(json_array_get(frames, i))) {
            shown[count++] = json_array_get(frames, i);
        }
    }
    if (count > 0) {
        return count;
    }
    for (; count < min_u64(total, capacity); count++) {
        shown[count] = json_array_get(frames, count);
    }
    return count;
}

const char *stack_missing_root(const json_t *site)
{
    if (json_array_size(json_object_get(site, "frames")) == 0) {
        return "[no stack]";
    }
    return json_get_flag(site, "complete") ? NULL : "[callers unknown]";
}
