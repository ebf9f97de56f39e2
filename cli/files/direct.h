/* Writes the bulk of a large file straight to the disk, while the caller makes the next part.
 * Passing a GiB through the page cache costs more processor time than making it does.
 */
#pragma once

#include "cli/files/output.h"

struct direct;

/* NULL if the output does not suit, or without memory; output_sink() then serves. */
struct direct *direct_new(struct output *output);
/* In place of output_sink(). */
struct sink direct_sink(struct direct *direct);
/* Before output_commit(). */
bool direct_finish(struct direct *direct, struct error *err);
/* Before output_close(). */
void direct_free(struct direct *direct);
