/* build: -static -s */
#include "tests/hosts/six_threads.c" /* NOLINT(bugprone-suspicious-include) */
