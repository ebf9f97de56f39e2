#include "common/os/proc.h"

#include <string.h>

char *proc_next_line(char **cursor)
{
    return *cursor == NULL || **cursor == '\0' ? NULL : strsep(cursor, "\n");
}
