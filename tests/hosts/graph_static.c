/* At a fixed address its heap would lie in the first GiB, where a number can pass for a pointer. */
/* build: -static-pie -s */
#include "tests/hosts/graph.c" /* NOLINT(bugprone-suspicious-include) */
