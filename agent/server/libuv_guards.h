/* Keeps the private libuv from acting on the whole process; see mk/deps.mk and mk/product.mk. */
#pragma once

#include <stdbool.h>

/* Runs `serve` on the server's thread. False if libuv called abort(), as it does when memory runs
 * out; its loop is then unusable. */
bool libuv_attempt(void (*serve)(void));
/* What libuv calls in place of abort(). */
_Noreturn void libuv_abort(void);
