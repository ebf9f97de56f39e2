/* The relocations that fill an import slot. Each architecture has a file that defines them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* True for the kinds of relocation that store a symbol's address in a word. */
bool relocation_is_address(uint32_t type);
