/* What an input held before an op: a copy up to 1 MiB, and a hash of each block beyond. It
 * covers the view's own elements only, since other threads may rightly write between them. */
#pragma once

#include "trace/format.h"

/* Where a view's elements are. */
struct elements {
    const struct layout *layout;
    const char *first;
    ftr_hook_device device;
};

struct witness;

/* NULL if it cannot be taken. Release it with free. */
struct witness *witness_take(const struct elements *elements);
/* If any byte differs now, returns true and fills in the finding's element and values. */
bool witness_differs(const struct witness *witness, const struct elements *elements,
                     struct finding *finding);
/* Whether a witness of this view would be a copy. */
bool witness_is_exact(const struct layout *layout);
