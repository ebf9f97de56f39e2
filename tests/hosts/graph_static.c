/* build: -static -s */
#include "tests/hosts/graph.c" /* NOLINT(bugprone-suspicious-include) */
