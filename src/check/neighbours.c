#include "check/neighbours.h"

#include "check/race.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>
#include <utlist.h>

enum { MAX_POINTERS = 8, MAX_CLAIMS = 64 };

/* One op's watch on what lies around its output. All but `saved` is under the lock. */
struct neighbours {
    struct region own;
    int64_t low, high; /* in the buffer: no watched byte lies outside these */
    /* What others may rightly have written meanwhile; with `doubtful`, that may be anything. */
    struct region claims[MAX_CLAIMS];
    int claim_count;
    bool doubtful;
    struct neighbours *prev, *next;
    char saved[];
};

/* Who is writing parts of one buffer. */
struct writers {
    const struct record *owner; /* the key */
    /* The views whose write pointers are still good: no op has used them since. */
    struct region pointers[MAX_POINTERS];
    int pointer_count;
    bool has_more_pointers;
    struct neighbours *watches;
    UT_hash_handle hh;
};

pthread_mutex_t neighbours_lock = PTHREAD_MUTEX_INITIALIZER;
static struct writers *all_writers;

static struct writers *writers_of(struct record *owner, bool create) {
    struct writers *writers;
    HASH_FIND_PTR(all_writers, &owner, writers);
    if (writers || !create || !(writers = calloc(1, sizeof *writers)))
        return writers;
    writers->owner = owner;
    writers->has_more_pointers = has_history(owner, HISTORY_NEIGHBOURS); /* one was lost */
    HASH_ADD_PTR(all_writers, owner, writers);
    if (writers->hh.tbl)
        return writers;
    free(writers);
    return NULL;
}

void neighbours_forget(struct record *owner) {
    if (!has_history(owner, HISTORY_NEIGHBOURS))
        return;
    pthread_mutex_lock(&neighbours_lock);
    struct writers *writers = writers_of(owner, false);
    if (writers)
        HASH_DEL(all_writers, writers);
    pthread_mutex_unlock(&neighbours_lock);
    free(writers);
}

static bool is_listed(const struct region *list, int count, struct region region) {
    for (int i = 0; i < count; i++)
        if (list[i].layout == region.layout && list[i].offset == region.offset)
            return true;
    return false;
}

static void add_claim(struct neighbours *watch, struct region claim) {
    bool is_apart = claim.layout && (claim.offset + claim.layout->high <= watch->low ||
                                     claim.offset + claim.layout->low >= watch->high);
    if (is_apart || watch->doubtful || is_listed(watch->claims, watch->claim_count, claim))
        return;
    if (watch->claim_count < MAX_CLAIMS)
        watch->claims[watch->claim_count++] = claim;
    else
        watch->doubtful = true;
}

static void tell_watches(const struct writers *writers, struct region claim) {
    struct neighbours *watch;
    DL_FOREACH (writers->watches, watch)
        add_claim(watch, claim);
}

void neighbours_note_pointer(struct record *record) {
    struct record *owner = owner_of(record);
    bool is_part = !covers_its_buffer(record);
    if (!is_part && !has_history(owner, HISTORY_NEIGHBOURS))
        return;
    int saved_errno = errno;
    struct region region = region_of(record);
    pthread_mutex_lock(&neighbours_lock);
    struct writers *writers = writers_of(owner, is_part);
    add_history(owner, HISTORY_NEIGHBOURS);
    if (writers)
        tell_watches(writers, region);
    if (writers && is_part && !is_listed(writers->pointers, writers->pointer_count, region)) {
        writers->has_more_pointers |= writers->pointer_count == MAX_POINTERS;
        if (writers->pointer_count < MAX_POINTERS)
            writers->pointers[writers->pointer_count++] = region;
    }
    pthread_mutex_unlock(&neighbours_lock);
    errno = saved_errno;
}

static void retire_pointers(struct writers *writers, const struct record *used, bool is_part) {
    writers->has_more_pointers &= is_part;
    for (int i = writers->pointer_count - 1; i >= 0; i--)
        if (regions_overlap(writers->pointers[i], region_of(used)))
            writers->pointers[i] = writers->pointers[--writers->pointer_count];
}

/* Goes through the watched bytes by rising offset, saving them or comparing them. */
struct sweep {
    const struct neighbours *watch;
    const char *block;
    char *saved;
    int64_t size, dense_end; /* an element's bytes; where data[count] is */
    int64_t done;
    struct tally *strays; /* NULL when saving */
};

static bool is_claimed(const struct neighbours *watch, int64_t offset) {
    for (int i = 0; i < watch->claim_count; i++)
        if (region_holds(watch->claims[i], offset))
            return true;
    return false;
}

static void tally_changes(const struct sweep *sweep, int64_t start, int64_t end) {
    for (int64_t at = start; at + sweep->size <= end; at += sweep->size)
        if (memcmp(sweep->saved + (at - start), sweep->block + at, (size_t)sweep->size) != 0 &&
            (!sweep->watch || !is_claimed(sweep->watch, at)))
            tally_add(sweep->strays, at);
}

ALWAYS_INLINE void sweep_piece(struct sweep *sweep, int64_t start, int64_t end) {
    start = start > sweep->done ? start : sweep->done;
    if (start >= end)
        return;
    int64_t bytes = end - start;
    const char *now = sweep->block + start;
    if (!sweep->strays)
        copy_run(sweep->saved, now, bytes);
    else if (bytes == 4 ? memcmp(sweep->saved, now, 4) != 0
                        : memcmp(sweep->saved, now, (size_t)bytes) != 0)
        tally_changes(sweep, start, end);
    sweep->saved += bytes;
    sweep->done = end;
}

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void sweep_all(const struct operand *operand, struct neighbours *watch, bool with_claims,
                      struct tally *strays) {
    struct runs runs;
    runs_begin(&runs, operand->layout);
    int64_t first = watch->own.offset, size = element_size(operand->layout), offset = 0;
    struct sweep sweep = {with_claims ? watch : NULL,       block_of(operand), watch->saved, size,
                          first + runs.count * runs.length, watch->low,        strays};
    for (bool after_run = false, more = true; more; after_run = true) {
        more = runs_next(&runs, &offset);
        int64_t start = sweep.done, end = more ? first + offset : watch->high;
        if (after_run)
            sweep_piece(&sweep, start, least(start + size, end));
        sweep_piece(&sweep, first, least(sweep.dense_end, end));
        if (more)
            sweep_piece(&sweep, end - size, end);
        sweep.done = end + runs.length;
    }
}

/* An op whose surroundings cannot be saved still needs a watch, as a claim for the others. */
static struct neighbours *new_watch(const struct operand *operand) {
    const struct layout *layout = operand->layout;
    struct runs runs;
    runs_begin(&runs, layout);
    int64_t first = operand->record->entry.offset, size = element_size(layout);
    int64_t dense = runs.count * runs.length, reach = layout->high + size;
    struct neighbours *watch =
        malloc(sizeof *watch + (size_t)(runs.ordered ? dense + 2 * size * runs.count : 0));
    if (!watch)
        return NULL;
    watch->own = region_of(operand->record);
    watch->low = -least(0, -(first + layout->low - size));
    watch->high = least(first + (reach > dense ? reach : dense),
                        (int64_t)operand->record->entry.owner->bytes);
    /* The gaps in wrapped memory are not ours to read. */
    if (!runs.ordered || !covers_its_buffer(owner_of(operand->record)))
        watch->high = watch->low;
    watch->claim_count = 0;
    watch->doubtful = false;
    return watch;
}

static void join(struct writers *writers, struct neighbours *watch) {
    struct neighbours *other;
    uint32_t unclaimed = writers->owner->users / USER_WRITES - 1; /* writers with no watch */
    DL_FOREACH (writers->watches, other) {
        add_claim(watch, other->own);
        unclaimed -= unclaimed > 0;
    }
    for (int i = 0; !__libc_single_threaded && i < writers->pointer_count; i++)
        add_claim(watch, writers->pointers[i]);
    watch->doubtful |= !__libc_single_threaded && (writers->has_more_pointers || unclaimed);
    DL_APPEND(writers->watches, watch);
}

void neighbours_begin(struct call *call, const struct operand *operand) {
    struct record *owner = owner_of(operand->record);
    bool is_part = !covers_its_buffer(operand->record), wants_watch = is_part && operand->written;
    if (!wants_watch && !has_history(owner, HISTORY_NEIGHBOURS))
        return;
    struct neighbours *watch = wants_watch ? new_watch(operand) : NULL;
    pthread_mutex_lock(&neighbours_lock);
    struct writers *writers = writers_of(owner, wants_watch);
    add_history(owner, HISTORY_NEIGHBOURS);
    if (writers) {
        retire_pointers(writers, operand->record, is_part);
        if (operand->written)
            tell_watches(writers, region_of(operand->record));
        if (watch)
            join(writers, watch);
        writers->has_more_pointers |= wants_watch && !watch;
    }
    pthread_mutex_unlock(&neighbours_lock);
    if (!writers)
        free(watch);
    else if ((contents_of(call, operand)->neighbours = watch) && watch->low < watch->high)
        sweep_all(operand, watch, false, NULL);
}

/* Anyone may write wrapped memory without a word, and transfers change either copy. */
static bool has_unseen_writers(const struct call *call, const struct record *owner) {
    if (is_on_device(call))
        return call->has_inner_op;
    return record_flags(owner) &
           (FTR_HOOK_BORROWED | (__libc_single_threaded ? 0 : RECORD_ON_DEVICE));
}

bool neighbours_end(struct thread *thread, struct call *call, const struct operand *operand,
                    bool left_unwritten) {
    struct neighbours *watch = contents_of(call, operand)->neighbours;
    if (!watch)
        return false;
    struct record *owner = owner_of(operand->record);
    struct tally strays = {0};
    bool is_reported = call->has_inner_op && call->kinds >> KIND_OUT_OF_BOUNDS & 1;
    if (watch->low < watch->high && !contents_of(call, operand)->has_moved && !is_reported)
        sweep_all(operand, watch, false, &strays);
    pthread_mutex_lock(&neighbours_lock);
    bool is_sure = left_unwritten || !(watch->doubtful || has_unseen_writers(call, owner));
    if (strays.count && (strays.count = 0, is_sure) && !call->disturbed)
        sweep_all(operand, watch, true, &strays);
    struct writers *writers = writers_of(owner, false);
    DL_DELETE(writers->watches, watch); /* NOLINT(clang-analyzer-core.NullDereference): it joined */
    pthread_mutex_unlock(&neighbours_lock);
    free(watch);
    if (!strays.count)
        return false;
    struct finding finding;
    finding_begin_in(&finding, KIND_OUT_OF_BOUNDS, thread, call, operand);
    finding.site.cause = CAUSE_INSIDE;
    finding.changed = strays.count;
    finding.knows |= KNOWS_NEW;
    finding_set_stray(&finding, operand->layout, strays.lowest - operand->record->entry.offset);
    memcpy(&finding.new_value, block_of(operand) + strays.lowest,
           (size_t)element_size(operand->layout));
    finding_announce(thread, call, &finding);
    return true;
}
