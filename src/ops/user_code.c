/* Calling a user's function, which may never return. */
#include "ops/execution.h"

#include <pthread.h>

/* glibc's longjmp runs the handlers on this list, as its own functions need it to. Both functions
 * are in its ABI, though pthread.h declares only the buffer. */
/* NOLINTBEGIN(*-reserved-identifier) */
extern void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *),
                                  void *argument);
extern void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);
/* NOLINTEND(*-reserved-identifier) */

struct visit {
    struct execution *run; /* NULL once the function has been left */
    const struct backend *outer;
    struct _pthread_cleanup_buffer buffer;
};

static struct execution *leave(struct visit *visit) {
    struct execution *run = visit->run;
    run->local->backend = visit->outer;
    if (run->in_kernel && run->backend->set_in_kernel)
        run->backend->set_in_kernel(false);
    visit->run = NULL;
    return run;
}

static void abandon(void *visit) {
    if (((struct visit *)visit)->run)
        execution_abandon(leave(visit));
}

/* On return, and for an exception. pthread_exit comes both here and through the list. */
static void end_visit(struct visit *visit) {
    _pthread_cleanup_pop(&visit->buffer, false);
    abandon(visit);
}

/* glibc goes by the buffer's address, so AddressSanitizer must leave it on the real stack. */
__attribute__((no_sanitize("address"))) static ftr_status visit(struct execution *run,
                                                                ftr_kernel function) {
    __attribute__((cleanup(end_visit))) struct visit visit = {.run = run,
                                                              .outer = run->local->backend};
    _pthread_cleanup_push(&visit.buffer, abandon, &visit);
    run->local->backend = run->backend; /* ops that it calls work on the copies that it has */
    if (run->in_kernel && run->backend->set_in_kernel)
        run->backend->set_in_kernel(true);
    ftr_status status = function(&run->call);
    leave(&visit);
    return status;
}

/* A user's function may fail without saying why, which would leave an older message standing. */
ftr_status call_user(struct execution *run, ftr_kernel function, const char *what) {
    uint64_t failures = ftr_hook_failure_count();
    ftr_status status = visit(run, function);
    if (status != FTR_OK && (ftr_hook_failure_count() == failures || ftr_last_status() != status))
        ftr_fail(status, "its %s failed with status %d", what, (int)status);
    return status;
}
