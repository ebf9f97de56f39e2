/* The stack of a thread that holds still, with its Python frames among the native ones. */
#pragma once

#include "common/heap/stacks.h"

struct mixer;

/* `name` is NULL for a native frame; see frame.h for the others. */
typedef void mixed_visitor(void *context, uint64_t address, const char *name);

/* NULL if the image has no interpreter that can be read; one that cannot gets a note. */
struct mixer *mixed_open(struct image *image);
void mixed_close(struct mixer *mixer);
/* Visits the frames, innermost first. Returns whether they are all there. */
bool mixed_visit(struct mixer *mixer, const struct host_thread *thread, const struct stack *stack,
                 mixed_visitor *visit, void *context);
