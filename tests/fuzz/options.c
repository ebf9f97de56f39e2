/* The input is read as HPCMD_OPTIONS, and as a command line whose words end in NUL. */
#include <stdlib.h>
#include <string.h>

#include "agent/runtime/settings.h"
#include "cli/arguments.h"
#include "common/text.h"
#include "tests/fuzz/support/fuzz.h"

static void read_command_line(char *text, size_t size)
{
    word_list words = {0};
    for (char *word = text; word < text + size; word += strlen(word) + 1) {
        CLAIM(ARRAY_PUSH(&words, word));
    }
    struct error err = {0};
    json_t *common = json_object();
    bool ok = arguments_take_common(&words, 1, common, &err);
    if (ok && words.count > 0) {
        struct invocation invocation;
        ok = arguments_read_invocation(&words, common, &invocation, &err);
        arguments_free(&invocation);
    }
    CLAIM(ok || (err.code == ERROR_USAGE && err.message[0] != '\0'));
    json_decref(common);
    ARRAY_FREE(&words);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = text_copy_bytes((const char *)data, size);
    struct error err = {0};
    CLAIM(settings_apply(text, &err) || err.message[0] != '\0');
    read_command_line(text, size);
    free(text);
    return 0;
}
