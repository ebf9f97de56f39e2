/* The mappings that the program made itself. Any part of one can be unmapped. Hooks may call in. */
#pragma once

#include "agent/track/live_set.h"

struct map_set;

struct map_set *map_set_new(void);
void map_set_free(struct map_set *set);
/* Forgets the range. `first` receives the part at its start, or site 0. False if the set is full.
 */
bool map_set_remove(struct map_set *set, uint64_t address, uint64_t size, struct sample *first);
/* Replaces what the range held. False if the set is full. */
bool map_set_add(struct map_set *set, const struct sample *sample);
/* `visit` runs under a latch, and must be short. */
void map_set_each(struct map_set *set, void (*visit)(void *context, const struct sample *sample),
                  void *context);
