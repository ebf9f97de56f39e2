/* Compresses what passes through. */
#pragma once

#include "common/sink.h"

struct gzip;

/* `in_blocks` writes the JDK's form, members of 1 MiB, in which Eclipse MAT can seek. */
struct gzip *gzip_new(struct sink target, bool in_blocks);
struct sink gzip_sink(struct gzip *gzip);
bool gzip_finish(struct gzip *gzip, struct error *err);
void gzip_free(struct gzip *gzip);
