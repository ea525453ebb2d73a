/* The runtime's state for each thread. */
#pragma once

#include "device/backend.h"

#include <functrace/hooks.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        ftr_status tried = (call);                                                                 \
        if (UNLIKELY(tried != FTR_OK))                                                             \
            return tried;                                                                          \
    } while (0)

enum { CACHED_SHAPES = 256, MAX_WORKSPACES = 256 };

struct local {
    const struct backend *backend;

    /* The arrays of all open workspaces; each workspace begins at its start. */
    uint32_t workspace_depth;
    ftr_array *workspace_arrays;
    size_t workspace_count, workspace_capacity;

    /* References to a shape are taken from it in bulk and handed out here with no atomics. */
    struct cached_shape {
        struct shape *shape;
        int64_t spare;
    } shapes[CACHED_SHAPES];
    size_t workspace_starts[MAX_WORKSPACES];
};

extern _Thread_local struct local *this_local __attribute__((tls_model("initial-exec")));
/* Valid once any thread has its state. */
extern ftr_hook_settings settings;

struct local *local_create(void);

/* NULL, with the error set, without memory. */
static inline struct local *local_get(void) {
    return LIKELY(this_local) ? this_local : local_create();
}

/* The status for a call whose argument could not be pinned. Id 0 keeps the error that made it. */
static inline ftr_status pin_status(void) {
    return ftr_last_status() != FTR_OK ? ftr_last_status()
                                       : ftr_fail(FTR_BAD_ID, "id 0 is no array");
}

/* Puts the name of the function or op in front of the last error. */
static inline ftr_status fail_in(const char *name) {
    return ftr_fail(ftr_last_status(), "%s: %s", name, ftr_last_error());
}
