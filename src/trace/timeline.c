#include "trace/timeline.h"

#include "trace/census.h"
#include "trace/events.h"
#include "trace/journal.h"
#include "trace/system.h"

#include <errno.h>
#include <string.h>

enum {
    FIRST_TICKS = 3000000, /* that samples of each reason may take before the share applies */
    TIME_SHARE = 200,
    FINE_STEPS = 128,     /* samples for each e-fold of steps, if they are cheap */
    COARSE_STEPS = 32,    /* and however dear they are */
    FIRST_SAMPLES = 256,  /* after these, a peak must be 1% higher, and pins are spaced */
    THIN_BYTES = 8 << 20, /* each time that samples have taken this much more, they thin by half */
    ROWS_IN_ENTRY = 512,
    IDLE_CANDIDATES = 32
};

pthread_mutex_t timeline_lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic int64_t timeline_peak;

static struct census census;
static uint64_t stored_bytes;
static int64_t sampled_peak;
static struct pace {
    uint64_t count, spent_ticks;
    uint64_t ticks, step; /* of the latest */
} paces[SAMPLE_END];

uint32_t timeline_list_largest(uint32_t flags, size_t most) {
    struct large_array list[IDLE_CANDIDATES + 1];
    size_t count = 0;
    for (uint32_t slot = 1; slot < registry_slot_end(); slot++) {
        struct record record;
        if (!registry_copy_held(slot, &record) ||
            record.entry.flags & (RECORD_VIEW | FTR_HOOK_BORROWED) || !record.entry.bytes ||
            (flags && !(record.entry.flags & flags)))
            continue;
        size_t at = count;
        for (; at > 0 && list[at - 1].bytes < record.entry.bytes; at--)
            list[at] = list[at - 1];
        list[at] =
            (struct large_array){record.entry.array.id, record.entry.bytes, record.entry.layout,
                                 record.label,          record.created,     record.op};
        count += count < most && count < IDLE_CANDIDATES;
    }
    return count ? journal_intern(ENTRY_LARGEST, list, count * sizeof *list) : 0;
}

static void count_live_set(void) {
    census_begin(&census);
    for (uint32_t slot = 1, end = registry_slot_end(); slot < end; slot++) {
        struct record record, owner;
        if (!registry_copy_held(slot, &record))
            continue;
        bool has_owner =
            record.entry.flags & RECORD_VIEW && registry_copy_held(record.owner_slot, &owner);
        census_add(&census, &record, has_owner ? &owner : NULL,
                   has_owner ? journal_find(record.entry.layout) : NULL);
    }
    census_end(&census);
}

static void store(enum entry_kind kind, const void *payload, size_t size) {
    stored_bytes += size;
    if (size)
        journal_append(kind, payload, size);
}

static void store_changes(void) {
    static struct site_total rows[ROWS_IN_ENTRY];
    size_t count = 0;
    struct counted_site *site, *next;
    HASH_ITER (hh, census.sites, site, next) {
        const struct site_total *now = &site->total, *before = &site->stored;
        if (now->count != before->count || now->bytes != before->bytes ||
            now->viewed != before->viewed ||
            (now->site.places & PLACE_PINNED && now->array != before->array))
            rows[count++] = site->stored = *now;
        if (!now->count)
            census_drop(&census, site);
        if (count == ROWS_IN_ENTRY)
            store(ENTRY_TOTALS, rows, sizeof rows);
        count %= ROWS_IN_ENTRY;
    }
    store(ENTRY_TOTALS, rows, count * sizeof *rows);
}

static void take_sample(enum sample_reason reason, uint64_t ticks) {
    count_live_set();
    store_changes();
    struct sample sample = {
        .reason = reason,
        .pid = trace_header->pid,
        .step = current_step(),
        .largest = reason == SAMPLE_PEAK ? timeline_list_largest(0, IDLE_CANDIDATES) : 0,
        .ticks = ticks,
        .arrays = census.arrays,
        .bytes = census.bytes,
        .resident = process_memory().resident};
    store(ENTRY_SAMPLE, &sample, sizeof sample);
    file_calibrate();
    struct pace *pace = &paces[reason];
    *pace = (struct pace){pace->count + 1, pace->spent_ticks + clock_ticks() - ticks, ticks,
                          sample.step};
}

static unsigned thinning(void) {
    return stored_bytes / THIN_BYTES < 7 ? (unsigned)(stored_bytes / THIN_BYTES) : 7;
}

static bool is_due(enum sample_reason reason, uint64_t ticks, int64_t live) {
    const struct pace *pace = &paces[reason];
    uint64_t age = ticks - trace_header->start_ticks, steps = current_step() - pace->step;
    bool is_cheap = pace->spent_ticks < FIRST_TICKS + age / TIME_SHARE;
    if (!pace->count || reason == SAMPLE_EXIT)
        return true;
    if (reason == SAMPLE_STEP)
        return steps > pace->step / ((is_cheap ? FINE_STEPS : COARSE_STEPS) >> thinning() | 1);
    if (reason == SAMPLE_PEAK)
        return is_cheap || live > sampled_peak + sampled_peak / 4;
    if (reason == SAMPLE_PINNED && pace->count < FIRST_SAMPLES)
        return is_cheap;
    return is_cheap && ticks - pace->ticks > age / (2 * FINE_STEPS >> thinning());
}

/* A thread does not wait for another's sample, which will do for both. */
void timeline_offer(struct thread *thread, enum sample_reason reason) {
    const struct thread_totals *totals = &thread->block->totals;
    if (reason == SAMPLE_CREATION)
        thread->next_sample = totals->arrays_created + totals->arrays_created / FINE_STEPS + 1;
    if (pthread_mutex_trylock(&timeline_lock) != 0)
        return;
    int saved_errno = errno;
    uint64_t ticks = clock_ticks();
    int64_t live = live_bytes_seen_by(totals);
    if (is_due(reason, ticks, live)) {
        take_sample(reason, ticks);
        if (reason == SAMPLE_PEAK) {
            sampled_peak = live;
            timeline_peak =
                live + (paces[reason].count < FIRST_SAMPLES ? 0 : live / 100 << thinning());
        }
    }
    errno = saved_errno;
    pthread_mutex_unlock(&timeline_lock);
}

void timeline_after_fork_in_child(void) {
    memset(paces, 0, sizeof paces);
    timeline_peak = sampled_peak = 0;
}
