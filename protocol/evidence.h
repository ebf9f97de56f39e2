/* The files that the option dump_at leaves, as docs/timeline.md describes them. */
#pragma once

enum {
    /* The member `format` of each JSON file. It changes only if an older reader would go wrong. */
    EVIDENCE_FORMAT = 1
};

/* A set is a folder named hpcmd-PROGRAM-TIME-PID. */
#define EVIDENCE_PREFIX "hpcmd-"

/* Each JSON file has its name, less the ending, in the member `kind`. */
#define EVIDENCE_SUMMARY "summary.json"
#define EVIDENCE_TIMELINE "timeline.json"
#define EVIDENCE_STATS "stats.json"
#define EVIDENCE_PROFILE "profile.json"
#define EVIDENCE_HEAP "heap.capture"
