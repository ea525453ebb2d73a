#include "check/passes.h"

#include "check/patterns.h"
#include "check/peers.h"

enum { GRAIN_BYTES = 4096, SHORT_RUN_BYTES = 128 };

struct job {
    enum pass pass;
    char *start;
    uint64_t pattern;
    int piece_size;
    ftr_dtype dtype;
    _Atomic bool found;
};

static void work(const void *context, int64_t from, int64_t to) {
    struct job *job = (struct job *)context;
    char *start = job->start + from;
    size_t size = (size_t)(to - from);
    if (job->pass == PASS_FILL)
        pattern_fill(start, size, job->pattern);
    else if (job->pass == PASS_FIND_FILL
                 ? pattern_may_survive(start, size, job->pattern, job->piece_size)
                 : holds_non_finite(start, size, job->dtype))
        job->found = true;
}

/* Short runs are gathered, to be searched by the vector. */
static bool short_runs_hold_non_finite(const struct operand *operand, struct runs *runs) {
    char gathered[GRAIN_BYTES];
    size_t used = 0;
    bool found = false;
    for (int64_t offset; !found && runs_next(runs, &offset);) {
        copy_run(gathered + used, operand->first + offset, runs->length);
        used += (size_t)runs->length;
        if (runs->left && used <= sizeof gathered - SHORT_RUN_BYTES)
            continue;
        found = holds_non_finite(gathered, used, (ftr_dtype)operand->layout->dtype);
        used = 0;
    }
    return found;
}

bool pass_over(const struct call *call, const struct operand *operand, enum pass pass,
               uint64_t pattern, int piece_size) {
    struct job job = {pass, NULL, pattern, piece_size, (ftr_dtype)operand->layout->dtype, false};
    struct runs runs;
    runs_begin(&runs, operand->layout);
    if (pass == PASS_FIND_NON_FINITE && runs.count > 1 && runs.length <= SHORT_RUN_BYTES)
        return short_runs_hold_non_finite(operand, &runs);
    bool in_parallel = call->parallel && runs.count == 1 && !peer_is_watching;
    for (int64_t offset;
         !atomic_load_explicit(&job.found, memory_order_relaxed) && runs_next(&runs, &offset);) {
        job.start = operand->first + offset;
        job.pattern =
            pattern_continued(pattern, (runs.count - runs.left - 1) * runs.length, job.start);
        if (in_parallel)
            call->parallel(runs.length, GRAIN_BYTES, runs.length, work, &job);
        else
            work(&job, 0, runs.length);
    }
    return atomic_load_explicit(&job.found, memory_order_relaxed);
}

bool is_finite_now(const struct call *call, const struct operand *operand) {
    struct contents *contents = contents_of(call, operand);
    if (contents->after == NOT_SCANNED)
        contents->after =
            pass_over(call, operand, PASS_FIND_NON_FINITE, 0, 0) ? NOT_FINITE : ALL_FINITE;
    return contents->after == ALL_FINITE;
}
