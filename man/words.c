#include "man/words.h"

#include <stdio.h>
#include <string.h>

#include "protocol/commands.h"

/* The first sentence is enough for a menu. */
static void put_word(const char *scope, const char *word, const char *value, const char *help)
{
    printf("%s %s%s ", scope, word, value);
    for (; *help != '\0' && !(help[0] == '.' && (help[1] == ' ' || help[1] == '\0')); help++) {
        printf(*help == '\'' ? "'\\''" : "%c", *help);
    }
    putchar('\n');
}

static void put_options(const char *scope, const struct option_spec *option)
{
    for (; option != NULL && option->name != NULL; option++) {
        struct buffer synopsis = {0};
        char word[64];
        option_append_synopsis(&synopsis, option);
        const char *text = buffer_text(&synopsis);
        snprintf(word, sizeof word, "%.*s%s", (int)strcspn(text, " ["), text,
                 option_bare_value(option) == NULL ? "=" : "");
        buffer_free(&synopsis);
        if (option->choices == NULL) {
            put_word(scope, word, "", option->help);
        }
        for (const char *const *choice = option->choices; choice != NULL && *choice != NULL;
             choice++) {
            put_word(scope, word, *choice, option->help);
        }
    }
}

static void put_commands(const char *scope, const struct command_spec *command)
{
    for (; command->name != NULL; command++) {
        put_word(scope, command->name, "", command->summary);
        put_options(command->name, command->options);
    }
}

void words_put_all(void)
{
    put_commands("@command", command_table);
    put_commands("@program", program_commands);
    put_options("@common", common_options);
}
