/* The executable and the shared objects that stacks pass through. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Never freed. One that is loaded where another was unloaded gets a struct of its own. */
struct module {
    uintptr_t start, end, bias;
    const void *mark_address; /* in its first page: bytes that tell it from a successor */
    uint64_t mark;
    uint32_t number; /* in the journal */
    bool permanent;  /* it cannot be unloaded */
    const struct module *next;
};

/* NULL for an address outside every module. `hidden` counts only when the module is new. The
 * caller holds stack_lock. */
const struct module *module_find(uintptr_t address, bool hidden);
/* The same, for one already known. Takes no lock. */
const struct module *module_find_known(uintptr_t address, const struct module *likely);
