/* The results of holders.h, growth.h and path.h as text. */
#pragma once

#include "protocol/json.h"

void report_holders(const json_t *result, size_t rows, struct buffer *out);
void report_growth(const json_t *result, size_t rows, struct buffer *out);
void report_path(const json_t *result, struct buffer *out);
