/* build: -static */
#include "tests/hosts/idle.c" /* NOLINT(bugprone-suspicious-include) */
