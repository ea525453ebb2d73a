#include "array/local.h"

#include "array/shape.h"
#include "device/device.h"

#include <stdlib.h>

_Thread_local struct local *this_local;
ftr_hook_settings settings;
static pthread_key_t exit_key;

/* The arrays of a workspace that is left open stay live, and so show as leaks. */
static void destroy(void *state) {
    struct local *local = state;
    this_local = NULL;
    shapes_empty_cache(local);
    free(local->workspace_arrays);
    free(local);
}

static void start(void) {
    ftr_hook_hide_module(&exit_key);
    settings = *ftr_hook_start();
    pthread_key_create(&exit_key, destroy);
}

struct local *local_create(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ftr_hook_start(); /* before `once`, since it may wait for the dynamic loader */
    pthread_once(&once, start);
    struct local *local = calloc(1, sizeof *local);
    if (!local) {
        ftr_fail(FTR_OUT_OF_MEMORY, "no memory for a thread's state");
        return NULL;
    }
    local->backend = &cpu_backend;
    pthread_setspecific(exit_key, local);
    return this_local = local;
}

ftr_status ftr_device_use(const char *name) {
    struct local *local = local_get();
    const struct backend *backend = local ? device_open(name) : NULL;
    if (!backend)
        return ftr_last_status();
    local->backend = backend;
    return FTR_OK;
}

ftr_status ftr_device_sync(void) {
    if (!this_local || !this_local->backend->sync)
        return FTR_OK;
    pthread_mutex_lock(&device_lock);
    ftr_status status = this_local->backend->sync();
    pthread_mutex_unlock(&device_lock);
    return status;
}
