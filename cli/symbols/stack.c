#include "cli/symbols/stack.h"

#include <string.h>

#include "common/array.h"
#include "common/heap/names.h"
#include "common/text.h"

static bool is_agents(const json_t *frame)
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
        if (!is_agents(frame) && !is_leading_new) {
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

size_t stack_first_telling(const json_t *frames)
{
    for (size_t i = 0; i < json_array_size(frames); i++) {
        if (!stack_hides_caller(json_array_get(frames, i))) {
            return i;
        }
    }
    return 0;
}

const char *stack_missing_root(const json_t *site)
{
    if (json_array_size(json_object_get(site, "frames")) == 0) {
        return "[no stack]";
    }
    return json_get_flag(site, "complete") ? NULL : "[callers unknown]";
}
