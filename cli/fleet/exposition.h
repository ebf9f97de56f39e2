/* Prometheus's text format. */
#pragma once

#include "protocol/json.h"

/* Every exposition of ours starts so. */
#define EXPOSITION_START "# HELP hpcmd_"

/* `processes` is an array of results of `sample`, each with `pid`, `program`, `cgroup` and
 * `version`; one that has `error` is down. Their texts must be printable; nothing else is trusted.
 */
void exposition_append(const json_t *processes, struct buffer *out);
