/* A profile can be leased: it then ends by itself unless its client goes on renewing it. Any thread
 * may call in.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For the profile that has just started. With 0 it runs until it is stopped. */
void lease_begin(uint64_t duration_ms);
void lease_renew(void);
/* True once it has run out. */
bool lease_spend(uint64_t ms);
