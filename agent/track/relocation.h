/* One file an architecture answers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* True for the kinds of relocation that store a symbol's address in a word. */
bool relocation_is_address(uint32_t type);
