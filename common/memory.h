/* Where shared code gets memory. The CLI answers from malloc(); the agent answers from pages of
 * its own, so that it never counts itself or waits for a lock of the host's allocator.
 */
#pragma once

#include <stddef.h>

/* Zeroed and 16-byte aligned, or NULL. */
void *memory_alloc(size_t size);
/* As realloc(): added bytes are undefined, and on failure `block` stays valid. */
void *memory_resize(void *block, size_t size);
void memory_free(void *block);
