#include <stdio.h>
#include <string.h>

#include "protocol/json.h"
#include "tests/fuzz/support/fuzz.h"

/* cli/main.c's main(), renamed by the build. */
int cli_main(int count, char **arguments);

static ssize_t collect(void *text, const char *data, size_t size)
{
    buffer_append(text, data, size);
    return (ssize_t)size;
}

static bool is_json_lines(const struct buffer *text)
{
    for (const char *line = buffer_text(text); *line != '\0'; line += strcspn(line, "\n") + 1) {
        json_t *value = json_loadb(line, strcspn(line, "\n"), 0, NULL);
        bool is_object = json_is_object(value);
        json_decref(value);
        if (!is_object || strchr(line, '\n') == NULL) {
            return false;
        }
    }
    return true;
}

int fuzz_run_cli(const char *words)
{
    char line[512];
    char *arguments[32] = {"hpcmd"};
    int count = 1;
    snprintf(line, sizeof line, "%s", words);
    for (char *rest = line; rest != NULL; count++) {
        arguments[count] = strsep(&rest, " ");
    }

    struct buffer out = {0};
    struct buffer errors = {0};
    FILE *real_out = stdout;
    FILE *real_errors = stderr;
    stdout = fopencookie(&out, "w", (cookie_io_functions_t){.write = collect});
    stderr = fopencookie(&errors, "w", (cookie_io_functions_t){.write = collect});
    int status = cli_main(count, arguments);
    fclose(stdout);
    fclose(stderr);
    stdout = real_out;
    stderr = real_errors;

    CLAIM(status >= 0 && status <= 3);
    CLAIM(status == 0 || out.size + errors.size > 0);
    CLAIM(fuzz_is_safe_text(&errors));
    CLAIM(strstr(words, "--json") != NULL ? is_json_lines(&out) : fuzz_is_safe_text(&out));
    buffer_free(&out);
    buffer_free(&errors);
    return status;
}
