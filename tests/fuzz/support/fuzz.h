/* What the fuzz targets share. A broken claim aborts, which libFuzzer reports with its input. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/buffer.h"

/* NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define CLAIM(condition) fuzz_claim(condition, #condition, __FILE__, __LINE__)
void fuzz_claim(bool holds, const char *text, const char *file, int line);

/* The path of a file that holds these bytes, until the next call. */
const char *fuzz_file(const void *data, size_t size);
/* Whether the text is UTF-8 with no control character but the newline. */
bool fuzz_is_safe_text(const struct buffer *text);
/* Runs hpcmd with these words in this process, checks its status and all that it prints, and
 * returns the status. */
int fuzz_run_cli(const char *words);
