/* What the private libunwind gets in place of the calls that harm a host; see mk/deps.mk. */
#pragma once

#include <link.h>

typedef int module_visitor(struct dl_phdr_info *module, size_t size, void *context);
typedef int module_iterator(module_visitor *visit, void *context);

/* libunwind finds modules through `iterate`, since dl_iterate_phdr() takes a lock of the
 * loader's that a forked child may never get. Until this is called it finds none. */
void libunwind_use_modules(module_iterator *iterate);
