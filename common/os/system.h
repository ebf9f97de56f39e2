/* The clock, the page size and whole writes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

#define NS_PER_MS UINT64_C(1000000)

/* Never steps back. */
uint64_t clock_now_ns(void);
/* The same to within a few milliseconds, at a fraction of the cost. */
uint64_t clock_coarse_ns(void);
/* Linux only. The processor time of the calling thread. */
uint64_t clock_thread_ns(void);
/* Both are to the microsecond. */
double clock_ns_as_ms(int64_t ns);
double clock_ms_since(uint64_t start_ns);
uint64_t clock_after_ms(uint64_t ms);
/* The time that is left, rounded up; 0 only once the deadline has passed. */
uint64_t clock_ns_until(uint64_t deadline_ns);
uint64_t clock_ms_until(uint64_t deadline_ns);
/* Milliseconds since 1970. */
uint64_t clock_wall_ms(void);

/* A signal may end it early. */
void system_sleep_ms(unsigned ms);
int system_process_id(void);
/* Whether this character parts the folders of a path. */
bool system_is_separator(char letter);
uint64_t system_page_size(void);
/* Sets errno on failure. */
bool system_write_all(int fd, const void *data, size_t size);
/* Appends the text of an errno to the message, and gives the remedy if one is known. */
void system_explain_errno(int cause, struct error *err);
