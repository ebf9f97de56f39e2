#include "cli/diagnose/advice.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_WORD_BYTES = 300
};

void advice_put(json_t *finding, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_put_text(finding, "advice", text);
}

void advice_append_word(struct buffer *out, const char *lead, const char *word)
{
    if (word == NULL) {
        return;
    }
    /* A word that was cut short would name something else. */
    if (strlen(word) > MAX_WORD_BYTES) {
        buffer_printf(out, "%s...", lead);
        return;
    }
    const char *quote = strpbrk(word, " \t'\"\\$`&|;<>()*?[]{}!#~") != NULL ? "'" : "";
    buffer_printf(out, "%s%s", lead, quote);
    for (size_t i = 0; word[i] != '\0'; i++) {
        buffer_printf(out, word[i] == '\'' ? "'\\'%c" : "%c", word[i]);
    }
    buffer_printf(out, "%s", quote);
}

void advice_append_under(struct buffer *out, const char *path)
{
    advice_append_word(out, " --under ", strlen(path) <= MAX_WORD_BYTES ? path : NULL);
}
