#include "agent/runtime/folder.h"

#include "protocol/evidence.h"

#define AND_UNFINISHED(name) name, (name FOLDER_UNFINISHED)

const char *const folder_members[] = {
    AND_UNFINISHED(EVIDENCE_HEAP),    AND_UNFINISHED(EVIDENCE_PROFILE),
    AND_UNFINISHED(EVIDENCE_STATS),   AND_UNFINISHED(EVIDENCE_TIMELINE),
    AND_UNFINISHED(EVIDENCE_SUMMARY), NULL};
