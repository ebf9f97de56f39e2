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
/* The standard descriptor that an output's name stands for, or -1. "-" is standard output, and a
 * link such as /dev/stderr is the descriptor whose file it leads to. */
int streams_find_standard(const char *path);
/* Where to print a result while the output of that name is written. `path` may be NULL. */
static inline FILE *streams_beside(const char *path)
{
    return path != NULL && streams_find_standard(path) == 1 ? stderr : stdout;
}
/* As fputs(). */
void streams_put(const char *text, FILE *stream);
/* A descriptor, or -1 with errno set. */
int streams_open_to_read(const char *path);
/* Asks without opening it, which could block on a pipe. */
bool streams_is_regular_file(const char *path);
/* Visits the name of each entry. False if it is no folder that we can list. */
bool streams_list_folder(const char *path, void (*visit)(void *context, const char *name),
                         void *context);
