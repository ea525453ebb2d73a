#include "check/buffers.h"

#include "check/blocks.h"
#include "check/free_sites.h"
#include "check/neighbours.h"
#include "check/patterns.h"
#include "check/peers.h"
#include "check/quarantine.h"
#include "check/stale.h"
#include "check/unwritten.h"
#include "check/zones.h"
#include "trace/file.h"
#include "trace/notice.h"

#include <errno.h>
#include <stdlib.h>

/* A pointer may be handed out before any device is in use, so some blocks are ready for that. */
enum { FIRST_SOLITARY = 512, MOST_SOLITARY = 8192 };

bool buffers_are_plain;
static bool has_budget, uses_quarantine;

void buffers_start(void) {
    peers_start();
    patterns_start();
    blocks_start();
    if (options.guard)
        arena_start(check_is_thorough(KIND_OUT_OF_BOUNDS) ? 128 : 32);
    if (check_is_on(KIND_STALE_COPY))
        arena_allow_solitary(FIRST_SOLITARY);
    has_budget = options.host_limit || options.device_limit || options.fail_allocation;
    uses_quarantine =
        options.quarantine && (peer_is_watching || check_is_thorough(KIND_USE_AFTER_FREE));
    buffers_are_plain = !options.inspect && !options.keep && !has_budget;
}

void buffers_expect_device(void) {
    static _Atomic bool expected;
    if (check_is_on(KIND_STALE_COPY) && !expected && !atomic_exchange(&expected, true))
        arena_allow_solitary(MOST_SOLITARY);
}

static void forbid_whole_block(const char *start, uint64_t bytes) {
    size_t margin = block_margin(bytes);
    peers_forbid(start - margin, block_size(bytes) + 2 * margin, mapping_distance(bytes, 1));
}

static char *prepare(char *start, const struct request *request, uint32_t *flags) {
    *flags |= RECORD_IN_ARENA;
    if (check_is_on(KIND_OUT_OF_BOUNDS))
        zones_paint(&(struct guarded){start, request->bytes, journal_find(request->layout)});
    if (UNLIKELY(peer_is_watching)) {
        forbid_whole_block(start, request->bytes);
        peers_allow(start, request->bytes, mapping_distance(request->bytes, 1));
    }
    return start;
}

/* The arena needs more address space than the program would, which must not make it fail. */
static char *obtain_outside_arena(uint64_t bytes) {
    int saved_errno = errno;
    void *start = NULL;
    if (bytes <= MAX_ARRAY_BYTES && posix_memalign(&start, 64, bytes ? bytes : 1) == 0 &&
        !(atomic_fetch_or(&trace_header->flags, TRACE_NO_ARENA) & TRACE_NO_ARENA))
        notice("no room for guarded memory (see ulimit -v and -f); the workload goes on, but some "
               "arrays will have no red zones and no traps");
    errno = saved_errno;
    return start;
}

char *buffer_obtain(struct thread *thread, const struct request *request, uint32_t *flags) {
    if (UNLIKELY(has_budget) && !budget_take(thread, request))
        return NULL;
    do {
        char *start = block_allocate(thread, request->bytes);
        if (LIKELY(start))
            return options.guard ? prepare(start, request, flags) : start;
        if (options.guard && (start = obtain_outside_arena(request->bytes)))
            return start;
    } while (quarantine_empty(thread, request->stack));
    budget_give(request->bytes, request->on_device);
    budget_exhausted(thread, request);
    return NULL;
}

void buffer_begin_release(struct thread *thread, struct record *record) {
    if (UNLIKELY(options.keep)) {
        bool chosen =
            !options.delete_sites.count || free_site_is_chosen(record, thread->release_stack);
        unsigned keep = chosen ? options.keep : 0;
        record->entry.flags |= (keep & KEEP_PRIMARY ? RECORD_KEEP_PRIMARY : 0) |
                               (keep & KEEP_SPECIAL ? RECORD_KEEP_SPECIAL : 0) |
                               (keep & KEEP_SHAPE ? FTR_HOOK_KEEP_SHAPE : 0);
    }
    if (LIKELY(!has_history(record, HISTORY_STALE | HISTORY_UNWRITTEN | HISTORY_NEIGHBOURS)))
        return;
    stale_forget(record);
    unwritten_forget(record);
    neighbours_forget(record);
}

/* No hook hands out a temporary's address on a device, but it is freed inside its op. */
static bool user_code_has_seen(const struct thread *thread, const struct record *owner,
                               bool on_device) {
    const struct call *call = on_device ? innermost_call(thread) : NULL;
    return has_history(owner, on_device ? HISTORY_SEEN_ON_DEVICE : HISTORY_SEEN) ||
           (call && !call->keeps_no_pointers);
}

void buffer_return(struct thread *thread, const struct record *owner, char *start, bool on_device) {
    uint64_t bytes = owner->entry.bytes;
    bool in_arena = on_device ? arena_resolve(start, &(struct arena_address){0})
                              : owner->entry.flags & RECORD_IN_ARENA;
    if (UNLIKELY(has_budget))
        budget_give(bytes, on_device);
    if (in_arena && check_is_on(KIND_OUT_OF_BOUNDS))
        zones_check(thread, owner, start, thread->release_stack);
    if (UNLIKELY(owner->entry.flags & (on_device ? RECORD_KEEP_SPECIAL : RECORD_KEEP_PRIMARY))) {
        if (!in_arena)
            peers_excuse(start);
        return;
    }
    /* So that a stale read fails for certain, and not only if the block is reused. */
    if (UNLIKELY(options.delete_sites.count)) {
        const struct layout *layout = journal_find(owner->entry.layout);
        pattern_fill(start, bytes, poison_pattern(layout ? (ftr_dtype)layout->dtype : FTR_U8));
    }
    if (UNLIKELY(in_arena && peer_is_watching))
        forbid_whole_block(start, bytes);
    if (in_arena && uses_quarantine && user_code_has_seen(thread, owner, on_device))
        quarantine_add(thread, owner, start, thread->release_stack);
    else if (in_arena || !options.guard)
        block_free(thread, start, bytes);
    else
        free(start);
}
