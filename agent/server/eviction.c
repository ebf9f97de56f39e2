#include "agent/server/eviction.h"

static size_t count_connections(const struct connection *list, bool trusted,
                                const struct connection *with_peer_of)
{
    size_t count = 0;
    for (const struct connection *each = list; each != NULL; each = each->next) {
        count +=
            each->trusted == trusted && (with_peer_of == NULL || each->peer == with_peer_of->peer);
    }
    return count;
}

bool eviction_is_needed(const struct connection *list, bool trusted)
{
    return count_connections(list, trusted, NULL) >=
           (trusted ? CONNECTION_LIMIT : CONNECTION_STRANGER_LIMIT);
}

/* Connections that are only held open must not lock others out, nor a flood push them out. So the
 * process that has the most loses the one that has been idle longest. */
struct connection *eviction_choose(struct connection *list, bool trusted)
{
    struct connection *chosen = NULL;
    size_t most = 0;
    for (struct connection *each = list; each != NULL; each = each->next) {
        if (each->trusted != trusted || each->calling) {
            continue;
        }
        size_t held = count_connections(list, trusted, each);
        if (chosen == NULL || held > most ||
            (held == most && each->active_ms <= chosen->active_ms)) {
            chosen = each;
            most = held;
        }
    }
    return chosen;
}

struct connection *eviction_find_stalled(struct connection *list, uint64_t now_ms)
{
    for (struct connection *each = list; each != NULL; each = each->next) {
        if (each->calling && each->writing && each->wants_snapshot &&
            (now_ms - each->active_ms >= CONNECTION_STALL_MS || call_has_lost_snapshot())) {
            return each;
        }
    }
    return NULL;
}

uint64_t eviction_patience_ms(const struct connection *connection)
{
    return connection->trusted ? CONNECTION_IDLE_MS : CONNECTION_KEY_MS;
}
