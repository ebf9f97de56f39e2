/* The stack of an allocation, as a person wants to read it. */
#pragma once

#include "cli/symbols/frames.h"

/* As frames_resolve(), less the agent's frames and a leading `operator new`, so that the first
 * frame is the code that allocated. */
void stack_resolve(struct frames *frames, json_t *site);
/* True for the C++ and Rust standard libraries, such as their allocators and containers. */
bool stack_hides_caller(const json_t *frame);
/* The index of the first frame that does not hide its caller; 0 if all do. */
size_t stack_first_telling(const json_t *frames);
/* What stands for the callers that a site lacks; NULL if its stack is whole. */
const char *stack_missing_root(const json_t *site);
