#include "cli/leak_check/collector.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/symbols/stack.h"

#define MAX_REPORT_BYTES (512 * MIB)

enum {
    NOTE_TIMEOUT_S = 10,
    /* The snapshot follows the pointers of the suppressed blocks meanwhile. */
    REPORT_TIMEOUT_S = 300
};

bool collector_open(struct collector *collector, const struct suppressions *suppressions,
                    struct error *err)
{
    *collector = (struct collector){.fd = -1, .suppressions = suppressions};
    uint64_t random[2];
    if (getrandom(random, sizeof random, 0) != sizeof random) {
        return error_errno(err, ERROR_FAILED, "cannot choose a name for the leak check's socket");
    }
    snprintf(collector->value, sizeof collector->value, "%016" PRIx64 "%016" PRIx64, random[0],
             random[1]);
    struct sockaddr_un address = {AF_UNIX, "\0" LEAK_SOCKET_PREFIX};
    memcpy(address.sun_path + sizeof LEAK_SOCKET_PREFIX, collector->value, LEAK_NAME_BYTES);
    socklen_t size =
        offsetof(struct sockaddr_un, sun_path) + sizeof LEAK_SOCKET_PREFIX + LEAK_NAME_BYTES;
    collector->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (collector->fd < 0 || bind(collector->fd, (struct sockaddr *)&address, size) != 0 ||
        listen(collector->fd, SOMAXCONN) != 0) {
        return error_errno(err, ERROR_FAILED, "cannot listen for the leak check's reports");
    }
    return true;
}

static void set_timeout(int fd, time_t seconds)
{
    struct timeval limit = {.tv_sec = seconds};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

/* A stop and a SIGCONT interrupt a call that has a timeout. */
static bool transfer(int fd, void *data, size_t size, bool sends)
{
    for (size_t done = 0; done < size;) {
        char *rest = (char *)data + done;
        ssize_t moved =
            sends ? send(fd, rest, size - done, MSG_NOSIGNAL) : recv(fd, rest, size - done, 0);
        if (moved == 0 || (moved < 0 && errno != EINTR)) {
            return false;
        }
        done += moved > 0 ? (size_t)moved : 0;
    }
    return true;
}

/* The snapshot is waiting, so even a program whose file is gone has its symbols. */
static bool match_sites(const struct suppressions *suppressions, pid_t snapshot, json_t *report,
                        char *is_suppressed)
{
    struct frames frames;
    struct error ignored;
    bool ok = frames_open(&frames, snapshot, report, &ignored);
    json_t *sites = json_object_get(report, "sites");
    for (size_t i = 0; ok && i < json_array_size(sites); i++) {
        json_t *site = json_array_get(sites, i);
        /* The patterns also see the frames that are not shown, such as operator new. */
        json_t *whole = json_copy(site);
        frames_resolve(&frames, whole);
        const struct suppression *rule = suppressions_match(suppressions, whole);
        json_decref(whole);
        stack_resolve(&frames, site);
        is_suppressed[i] = rule != NULL ? 1 : 0;
        if (rule != NULL) {
            json_put_figure(site, "rule", (uint64_t)(rule - suppressions->rules.items));
        }
    }
    frames_close(&frames);
    return ok;
}

static bool settle_sites(const struct suppressions *suppressions, int fd, pid_t snapshot,
                         json_t *report)
{
    json_t *sites = json_object_get(report, "sites");
    size_t count = json_array_size(sites);
    if (count == 0) {
        return true;
    }
    char *is_suppressed = memory_alloc(count);
    bool ok = is_suppressed != NULL && match_sites(suppressions, snapshot, report, is_suppressed) &&
              transfer(fd, is_suppressed, count, true);
    bool has_more = ok && memchr(is_suppressed, 1, count) != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        json_t *site = json_array_get(sites, i);
        struct leak_count left = {
            json_get_figure(site, "direct_blocks"), json_get_figure(site, "direct_bytes"),
            json_get_figure(site, "indirect_blocks"), json_get_figure(site, "indirect_bytes")};
        ok = !has_more || transfer(fd, &left, sizeof left, false);
        json_t *figures = json_put_object(site, "left");
        json_put_figure(figures, "blocks", left.direct_blocks + left.indirect_blocks);
        json_put_figure(figures, "bytes", left.direct_bytes + left.indirect_bytes);
        json_put_figure(figures, "direct_blocks", left.direct_blocks);
        json_put_figure(figures, "direct_bytes", left.direct_bytes);
        json_put_figure(figures, "indirect_blocks", left.indirect_blocks);
        json_put_figure(figures, "indirect_bytes", left.indirect_bytes);
        ok = ok && figures != NULL;
    }
    memory_free(is_suppressed);
    return ok;
}

/* A member whose report does not arrive whole stays unchecked. */
static void take_report(struct collector *collector, int fd, pid_t snapshot,
                        const struct leak_note *note)
{
    struct member *member = ledger_find_ticket(&collector->ledger, note->number);
    char *text = member != NULL && note->size <= MAX_REPORT_BYTES ? memory_alloc(note->size) : NULL;
    set_timeout(fd, REPORT_TIMEOUT_S);
    json_t *report = text != NULL && transfer(fd, text, note->size, false)
                         ? json_loadb(text, note->size, 0, NULL)
                         : NULL;
    memory_free(text);
    json_make_printable(report);
    if (member == NULL || !json_is_object(report) ||
        !settle_sites(collector->suppressions, fd, snapshot, report)) {
        json_decref(report);
        return;
    }
    json_object_del(report, "modules");
    json_object_del(report, "heaps");
    json_decref(member->report);
    member->report = report;
    member->state = MEMBER_CHECKED;
}

bool collector_take(struct collector *collector)
{
    int fd = accept4(collector->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0) {
        collector->ledger.failed = collector->ledger.failed || errno != EAGAIN;
        return false;
    }
    struct ucred peer;
    struct leak_note note;
    set_timeout(fd, NOTE_TIMEOUT_S);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        transfer(fd, &note, sizeof note, false) &&
        memcmp(note.token, collector->value + LEAK_NAME_BYTES, sizeof note.token) == 0) {
        note.text[sizeof note.text - 1] = '\0';
        if (note.kind == NOTE_REPORT) {
            take_report(collector, fd, peer.pid, &note);
        } else {
            ledger_take_note(&collector->ledger, peer.pid, &note);
        }
    }
    close(fd);
    return true;
}

void collector_close(struct collector *collector)
{
    if (collector->fd >= 0) {
        close(collector->fd);
    }
    ledger_free(&collector->ledger);
}
