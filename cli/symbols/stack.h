/* The stack of an allocation, as a person wants to read it. */
#pragma once

#include "cli/symbols/frames.h"

/* As frames_resolve(), less the agent's frames and a leading `operator new`, so that the first
 * frame is the code that allocated. */
void stack_resolve(struct frames *frames, json_t *site);
/* True for the C++ and Rust standard libraries, such as their allocators and containers, and for a
 * program's own wrappers of malloc. */
bool stack_hides_caller(const json_t *frame);
/* True for the native code of Python, the JVM and node themselves. */
bool stack_is_of_virtual_machine(const json_t *frame);
/* Fills `shown` with the site's innermost frames that do not hide their callers, or with any if all
 * do, and returns their number. Under a runtime, its frames come before most native ones. */
size_t stack_telling_frames(const json_t *site, const json_t **shown, size_t capacity);
/* What stands for the callers that a site lacks; NULL if its stack is whole. */
const char *stack_missing_root(const json_t *site);
