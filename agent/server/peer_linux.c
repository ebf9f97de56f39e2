#include "agent/server/peer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/allocators/errand.h"
#include "agent/runtime/sandbox.h"
#include "common/os/proc.h"

enum {
    USUAL_OVERFLOW_UID = 65534
};

/* In a user namespace, what every user that it does not map appears as. */
static uid_t unmapped_uid;

void peer_prepare(void)
{
    struct buffer text = {0};
    bool maps_everyone = proc_read(&text, PROC_SELF "/uid_map")
                             ? strstr(text.data, " 4294967295") != NULL
                             : proc_exists(PROC_SELF);
    unmapped_uid = (uid_t)-1;
    if (!maps_everyone) {
        unmapped_uid = proc_read(&text, "/proc/sys/kernel/overflowuid")
                           ? (uid_t)strtoul(text.data, NULL, 10)
                           : USUAL_OVERFLOW_UID;
    }
    buffer_free(&text);
}

static bool has_our_ids(const struct ucred *peer)
{
    uid_t uids[3];
    gid_t gids[3];
    bool same = getresuid(&uids[0], &uids[1], &uids[2]) == 0 &&
                getresgid(&gids[0], &gids[1], &gids[2]) == 0;
    for (size_t i = 0; same && i < 3; i++) {
        same = uids[i] == peer->uid && gids[i] == peer->gid;
    }
    return same;
}

enum admission peer_admission(int fd)
{
    errand_follow_capabilities();
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
        return REFUSE;
    }
    if (peer.uid == unmapped_uid) {
        return ADMIT_WITH_KEY;
    }
    if (peer.uid == 0) {
        return ADMIT;
    }
    if (!has_our_ids(&peer) || prctl(PR_GET_DUMPABLE, 0, 0, 0, 0) != 1) {
        return REFUSE;
    }
    return sandbox_has_capabilities() ? ADMIT_WITH_KEY : ADMIT;
}
