/* A file of commands, which must mean the same as Windows saves it. */
#include <string.h>

#include "cli/script.h"
#include "tests/fuzz/support/fuzz.h"

/* What the file asks for, or its error. */
static struct buffer describe(const void *data, size_t size)
{
    struct buffer meaning = {0};
    struct script script = {0};
    struct error err = {0};
    json_t *common = json_object();
    if (!script_from_file(&script, fuzz_file(data, size), common, &err)) {
        CLAIM(err.code == ERROR_USAGE && err.message[0] != '\0');
        buffer_printf(&meaning, "%s", err.message);
    }
    for (size_t i = 0; i < script.steps.count; i++) {
        const struct invocation *step = &script.steps.items[i];
        buffer_printf(&meaning, "\n%s|%s|", step->name, step->file != NULL ? step->file : "");
        json_append_to(&meaning, step->given);
        json_append_to(&meaning, step->common);
    }
    script_free(&script);
    json_decref(common);
    return meaning;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer plain = describe(data, size);
    if (size > 0 && data[0] != 0xef && memchr(data, '\r', size) == NULL) {
        struct buffer saved = {0};
        buffer_printf(&saved, "\xef\xbb\xbf");
        for (size_t i = 0; i < size; i++) {
            buffer_append(&saved, "\r", data[i] == '\n' ? 1 : 0);
            buffer_append(&saved, &data[i], 1);
        }
        struct buffer other = describe(saved.data, saved.size);
        CLAIM(strcmp(buffer_text(&plain), buffer_text(&other)) == 0);
        buffer_free(&other);
        buffer_free(&saved);
    }
    buffer_free(&plain);
    return 0;
}
