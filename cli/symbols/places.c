#include "cli/symbols/places.h"

static struct places places;

void places_set(const char *program, const char *sysroot)
{
    places.program = program;
    places.sysroot = sysroot;
}

void places_name_program(const char *recorded_path)
{
    places.recorded_program = recorded_path;
}

const struct places *places_get(void)
{
    return &places;
}
