/* Copies a template to standard output, and fills in its @MARKERS@ from the command table. */
#include <stdio.h>
#include <string.h>

#include "man/words.h"
#include "protocol/commands.h"

static void put_escaped(const char *text)
{
    fputs("\\&", stdout);
    for (; *text != '\0'; text++) {
        if (*text == '-' || *text == '\\') {
            fputs(*text == '-' ? "\\-" : "\\e", stdout);
        } else {
            putchar(*text);
        }
    }
}

/* Short lines, and one for each sentence, as roff wants them. */
static void put_prose(const char *text)
{
    enum {
        WIDTH = 60
    };
    while (*text != '\0') {
        size_t length = 0;
        do {
            length += 1 + strcspn(text + length + 1, " ");
        } while (text[length] != '\0' && text[length - 1] != '.' &&
                 length + strcspn(text + length + 1, " ") < WIDTH);
        char line[256];
        snprintf(line, sizeof line, "%.*s", (int)length, text);
        put_escaped(line);
        putchar('\n');
        text += length + strspn(text + length, " ");
    }
}

static void put_options(const struct option_spec *option)
{
    for (; option != NULL && option->name != NULL; option++) {
        struct buffer synopsis = {0};
        option_append_synopsis(&synopsis, option);
        fputs(".TP\n\\fB", stdout);
        put_escaped(buffer_text(&synopsis));
        fputs("\\fR\n", stdout);
        buffer_free(&synopsis);
        put_prose(option->help);
        if (option->fallback != NULL) {
            printf("The default is %s.\n", option->fallback);
        }
    }
}

static void put_commands(const struct command_spec *command)
{
    for (; command->name != NULL; command++) {
        printf(".SS \"%s", command->name);
        /* What follows "--" is another program's, so the options' place has to be shown. */
        if (strncmp(command_operands(command), " -- ", 4) == 0) {
            put_escaped(" [OPTIONS]");
        }
        put_escaped(command_operands(command));
        fputs("\"\n", stdout);
        put_prose(command->summary);
        put_prose(command->details != NULL ? command->details : "");
        if (command->jcmd_name != NULL) {
            printf("In jcmd's spelling:\n.BR %s .\n", command->jcmd_name);
        }
        if (command->impact_note != NULL) {
            printf(".PP\nImpact: %s.\n", command_impact_name(command->impact));
            put_prose(command->impact_note);
        }
        put_options(command->options);
        fputs(".PP\n.EX\n", stdout);
        put_escaped(command->example);
        fputs("\n.EE\n", stdout);
    }
}

int main(void)
{
    char line[1024];
    while (fgets(line, sizeof line, stdin) != NULL) {
        if (strcmp(line, "@COMMANDS@\n") == 0) {
            put_commands(command_table);
        } else if (strcmp(line, "@PROGRAM_COMMANDS@\n") == 0) {
            put_commands(program_commands);
        } else if (strcmp(line, "@COMMON_OPTIONS@\n") == 0) {
            put_options(common_options);
        } else if (strcmp(line, "@WORDS@\n") == 0) {
            words_put_all();
        } else {
            fputs(line, stdout);
        }
    }
    return fflush(stdout) == 0 && !ferror(stdout) ? 0 : 1;
}
