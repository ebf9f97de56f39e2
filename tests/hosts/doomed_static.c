/* build: -static -s */
#include "tests/hosts/doomed.c" /* NOLINT(bugprone-suspicious-include) */
