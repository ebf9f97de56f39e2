/* Lets a snapshot read any mapped address. For the snapshot only: it replaces signal handlers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* From now on a protected page is made readable, and one that cannot be read shows zeros. */
void faults_survive(void);
/* How many pages have shown zeros. */
uint64_t faults_blanked_pages(void);
/* Runs code that follows doubtful pointers. False if a fault cut it short. */
bool faults_attempt(void (*run)(void *context), void *context);
