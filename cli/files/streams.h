/* What the program is started with, and files to read. All text and all names are UTF-8, and no
 * byte is translated. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Takes main()'s arguments, and returns them as UTF-8, or NULL when out of memory. */
char **streams_arguments(int *count, char **arguments);
/* Readies standard input, output and error. Call it before anything is opened. */
void streams_prepare(void);
bool streams_is_terminal(FILE *stream);
/* As fputs(). */
void streams_put(const char *text, FILE *stream);
/* A descriptor, or -1 with errno set. */
int streams_open_to_read(const char *path);
/* Asks without opening it, which could block on a pipe. */
bool streams_is_regular_file(const char *path);
/* Visits the name of each entry. False if it is no folder that we can list. */
bool streams_list_folder(const char *path, void (*visit)(void *context, const char *name),
                         void *context);
