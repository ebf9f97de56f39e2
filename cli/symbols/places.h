/* Where the user says that a process's files are now. It holds for the whole run of hpcmd. */
#pragma once

struct places {
    const char *program;          /* --exe, or NULL */
    const char *sysroot;          /* --sysroot, or NULL */
    const char *recorded_program; /* the path by which a core knows its program, or NULL */
};

/* The strings must last. */
void places_set(const char *program, const char *sysroot);
void places_name_program(const char *recorded_path);
const struct places *places_get(void);
