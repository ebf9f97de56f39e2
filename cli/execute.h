/* Runs a script on the processes that a target selects, and prints results and errors. */
#pragma once

#include "cli/script.h"
#include "cli/service/service.h"

enum exit_status {
    EXIT_DONE,
    EXIT_COMMAND_FAILED,
    EXIT_WRONG_USAGE,
    EXIT_UNREACHABLE
};

enum exit_status execute_status_of(const struct error *err);
/* A failure ends the script for that process only. Returns the highest status. */
enum exit_status execute_script(const struct script *script, struct service *service,
                                session_list *sessions);
/* For a target that selects no process: a file of metrics must not go on showing the last ones. */
enum exit_status execute_on_nothing(const struct script *script);
/* How many of the connections that finding the agents takes the script has a use for. */
size_t execute_connections_wanted(const struct script *script);
/* The moment at which --timeout runs out, or 0. */
uint64_t execute_deadline(const json_t *common);
