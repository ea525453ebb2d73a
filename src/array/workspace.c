#include "array/array.h"

/* The workspace that a listed array belongs to now; 0 if it has none or is freed. */
static uint32_t workspace_of(ftr_array array) {
    ftr_hook_entry *entry = ftr_hook_try_pin(array);
    if (!entry)
        return 0;
    uint32_t workspace = state_of(entry)->workspace;
    ftr_hook_unpin(entry);
    return workspace;
}

/* Frees the innermost workspace's arrays if it is closing, and lists only what remains. */
static void sweep(struct local *local, bool closing) {
    size_t kept = local->workspace_starts[local->workspace_depth - 1];
    for (size_t i = kept; i < local->workspace_count; i++) {
        ftr_array array = local->workspace_arrays[i];
        uint32_t workspace = workspace_of(array);
        if (closing && workspace == local->workspace_depth)
            ftr_hook_freed(array);
        else if (workspace)
            local->workspace_arrays[kept++] = array;
    }
    local->workspace_count = kept;
}

/* Sweeping first keeps a long-lived workspace's list as long as its live arrays, not its past. */
bool workspace_grow(struct local *local, size_t count) {
    sweep(local, false);
    size_t capacity = 2 * (local->workspace_count + count) + 64;
    if (capacity <= local->workspace_capacity)
        return true;
    ftr_array *arrays = realloc(local->workspace_arrays, capacity * sizeof *arrays);
    if (!arrays) {
        ftr_fail(FTR_OUT_OF_MEMORY, "no memory to list a workspace's arrays");
        return false;
    }
    local->workspace_arrays = arrays;
    local->workspace_capacity = capacity;
    return true;
}

ftr_status ftr_workspace_open(void) {
    struct local *local = local_get();
    if (!local)
        return FTR_OUT_OF_MEMORY;
    if (local->workspace_depth == MAX_WORKSPACES)
        return ftr_fail(FTR_TOO_LARGE, "workspaces may nest at most %d deep", MAX_WORKSPACES);
    local->workspace_starts[local->workspace_depth++] = local->workspace_count;
    return FTR_OK;
}

ftr_status ftr_workspace_close(void) {
    struct local *local = this_local;
    if (!local || !local->workspace_depth)
        return ftr_fail(FTR_INVALID_ARGUMENT, "ftr_workspace_close: this thread has none open");
    sweep(local, true);
    local->workspace_depth--;
    return FTR_OK;
}

ftr_array ftr_workspace_keep(ftr_array array) {
    ftr_hook_entry *entry = ftr_hook_pin(array, 0);
    if (!entry)
        return (ftr_array){0};
    if (state_of(entry)->workspace)
        state_of(entry)->workspace--;
    ftr_hook_unpin(entry);
    return array;
}
