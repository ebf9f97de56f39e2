#include "protocol/runtime_frame.h"

#include <stdlib.h>

#include "common/text.h"

static void put_place(json_t *frame, char *place)
{
    char *colon = strrchr(place, ':');
    size_t digits = colon != NULL ? strspn(colon + 1, "0123456789") : 0;
    if (digits > 0 && digits <= 10 && colon[1 + digits] == '\0') {
        json_put_figure(frame, "line", strtoull(colon + 1, NULL, 10));
        *colon = '\0';
    }
    if (place[0] != '\0') {
        json_put_text(frame, "file", place);
    }
}

void runtime_frame_put(json_t *frame, uint64_t address, const char *name)
{
    json_put_text(frame, "language", frame_language(address) == LANGUAGE_JAVA ? "java" : "python");
    char *copy = text_copy(name);
    char *mark = copy != NULL && text_ends_with(copy, ")") ? strstr(copy, FRAME_PLACE_MARK) : NULL;
    if (mark != NULL) {
        copy[strlen(copy) - 1] = '\0';
        *mark = '\0';
    }
    json_put_text(frame, "function", copy != NULL ? copy : name);
    if (mark != NULL) {
        put_place(frame, mark + strlen(FRAME_PLACE_MARK));
    }
    memory_free(copy);
}
