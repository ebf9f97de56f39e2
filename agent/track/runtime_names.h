/* The names of the Python and Java frames in the profile's stacks. They are copied when a sample is
 * taken, since the code that they name may be gone a moment later.
 *
 * Any thread may call in, even from a hook: nothing here blocks or allocates.
 */
#pragma once

#include "common/runtimes/frames/frame.h"

/* These two are for the one thread that starts and stops the profile. */
bool runtime_names_open(void);
void runtime_names_close(void);

/* Returns the frame's address. When the table is full, all new frames of a language are one. */
uint64_t runtime_names_add(const struct frame_text *text, enum language language);
/* A small cache of addresses by a nonzero key, which spares reading a name again. It gives 0 for a
 * key that it lacks. */
uint64_t runtime_names_recall(uint64_t key);
void runtime_names_remember(uint64_t key, uint64_t address);
/* NULL for a native frame. The name lasts until runtime_names_close(). */
const char *runtime_names_get(uint64_t address);
bool runtime_names_are_full(void);
