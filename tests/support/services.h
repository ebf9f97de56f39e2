/* Debian's servers, each on a Unix socket in the test's folder, so one a test. They need root, and
 * have no agent. Each is ended by its pid when the test ends, even one that left the test's group.
 */
#pragma once

#include "tests/support/harness.h"

struct service {
    pid_t pid;
    const char *request; /* a shell command that succeeds if the server answers correctly */
    struct host load;
};

/* These return once the server answers. */
struct service service_start_nginx(void); /* with one worker, of user nobody */
struct service service_start_postgres(void);
struct service service_start_memcached(void);
struct service service_start_redis(void);    /* daemonized; it uses jemalloc */
struct service service_start_python(void);   /* with a pool of two processes */
struct service service_start_gunicorn(void); /* with three workers; /leak loses 4 MiB in one */
struct service service_start_node(void);
struct service service_start_java(void);

/* Waits for a child whose command line has these words. */
pid_t service_find_child(const struct service *service, const char *words);
/* Repeats the request until service_check_load(), which fails if any answer was wrong. */
void service_start_load(struct service *service);
void service_check_load(struct service *service);
/* Asks the server to end, and waits until it has. */
void service_stop(const struct service *service);
