/* The names that names_resolve() gives to addresses without a symbol: "module+0xOFFSET". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* False if `name` is not of that form. The module's name is its first `module_length` bytes. */
bool unnamed_parse(const char *name, size_t *module_length, uint64_t *offset);
/* False unless both are of that form, in one module, and in this order. */
bool unnamed_distance(const char *first, const char *second, uint64_t *distance);
