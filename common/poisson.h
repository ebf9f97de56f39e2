/* The weight of a sample, where each byte is picked with the same small chance and a block is a
 * sample if one of its bytes is. The agent may not need libm, so the exponential is written out.
 */
#pragma once

#include <stdint.h>

/* How many blocks of this size one sample stands for. A block counts as one byte more than it
 * has, so that an empty one can be picked. With interval 0, it is 1. */
double poisson_weight(uint64_t size, uint64_t interval);
