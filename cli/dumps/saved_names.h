/* The names that a dump carries, for a machine that lacks the files from which they came: symbols,
 * and the types and owners that debug information gave. None of it is trusted.
 */
#pragma once

#include "cli/graph/graph.h"
#include "common/heap/names.h"
#include "protocol/json.h"

struct saved_names;

/* NULL when out of memory. */
struct saved_names *saved_names_new(void);
void saved_names_free(struct saved_names *names);

/* These take the annex's items of protocol/hprof/format.h. They are false when out of memory. */
bool saved_names_add_symbol(struct saved_names *names, uint64_t address, uint64_t inside,
                            uint64_t size, const char *name, size_t length);
void saved_names_set_demangled(struct saved_names *names, bool is_demangled);
bool saved_names_add_origin(struct saved_names *names, uint64_t type);
bool saved_names_add_module(struct saved_names *names, uint64_t number);
bool saved_names_add_owners(struct saved_names *names, const char *json, size_t size);

/* Where the dump has no symbol, it asks the files on this machine. */
struct namer saved_names_namer(struct saved_names *names);

/* Before the graph begins. Unless the graph needs the saved types, this takes them off the end of
 * the catalog's; if it does, the saved owners go into `result`. */
bool saved_names_settle(struct saved_names *names, struct heap_catalog *catalog,
                        struct graph *graph, json_t *result, struct error *err);
/* The captured type of the blocks that have the saved type of this number, counted from 0. */
uint32_t saved_names_origin(const struct saved_names *names, size_t number);
