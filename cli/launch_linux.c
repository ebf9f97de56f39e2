#include "cli/launch.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/attach/library.h"
#include "cli/render/console.h"
#include "common/buffer.h"

/* The addition goes last, since a sanitizer or an allocator must stay first. */
static bool extend_variable(const char *name, const char *separator, const char *addition,
                            struct error *err)
{
    if (addition[0] == '\0') {
        return true;
    }
    const char *before = getenv(name);
    struct buffer value = {0};
    bool has_value = before != NULL && before[0] != '\0';
    buffer_printf(&value, "%s%s%s", has_value ? before : "", has_value ? separator : "", addition);
    bool ok = !value.failed && setenv(name, value.data, 1) == 0;
    buffer_free(&value);
    return ok || error_no_memory(err);
}

bool launch_program(char **program, const char *options, struct error *err)
{
    char library[PATH_MAX];
    if (!extend_variable("HPCMD_OPTIONS", ",", options, err) ||
        !library_find(library_family_of_program(program[0]), library, err)) {
        return false;
    }
    if (strpbrk(library, " :") != NULL) {
        error_set(err, ERROR_FAILED, "LD_PRELOAD cannot name %s, whose path has a space or a colon",
                  library);
        return error_hint(err, "install hpcmd under another path");
    }
    if (!extend_variable("LD_PRELOAD", ":", library, err)) {
        return false;
    }
    /* The programs that it starts may still get the agent. */
    if (!library_check_program(program[0], err)) {
        console_notice("%s; running it without", err->message);
    }
    execvp(program[0], program);
    return error_errno(err, ERROR_FAILED, "cannot run %s", program[0]);
}
