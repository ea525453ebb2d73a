#include "check/unwritten.h"

#include <errno.h>
#include <stdlib.h>
#include <uthash.h>

/* For a buffer that is partly written. One with HISTORY_UNWRITTEN and no shadow is blank. */
struct shadow {
    const struct record *owner; /* the key */
    int64_t size;               /* of an element */
    int64_t unwritten;
    uint64_t last_marked; /* an id, since programs ask for the same pointer again and again */
    UT_hash_handle hh;
    uint64_t written[]; /* a bit for each element */
};

pthread_mutex_t unwritten_lock = PTHREAD_MUTEX_INITIALIZER;
static struct shadow *shadows;

static struct shadow *shadow_of(const struct record *owner) {
    struct shadow *shadow;
    HASH_FIND_PTR(shadows, &owner, shadow);
    return shadow;
}

static struct shadow *add_shadow(const struct record *owner) {
    const struct layout *layout = journal_find(owner->entry.layout);
    int64_t size = layout ? element_size(layout) : 1;
    int64_t count = ((int64_t)owner->entry.bytes + size - 1) / size;
    struct shadow *shadow = calloc(1, sizeof *shadow + (size_t)(count / 64 + 1) * sizeof(uint64_t));
    if (!shadow)
        return NULL;
    *shadow = (struct shadow){.owner = owner, .size = size, .unwritten = count};
    HASH_ADD_PTR(shadows, owner, shadow);
    if (shadow->hh.tbl)
        return shadow;
    free(shadow);
    return NULL;
}

static void forget(struct record *owner) {
    struct shadow *shadow = shadow_of(owner);
    if (shadow)
        HASH_DEL(shadows, shadow);
    free(shadow);
    owner->history &= ~HISTORY_UNWRITTEN;
}

void unwritten_forget(struct record *owner) {
    if (!has_history(owner, HISTORY_UNWRITTEN))
        return;
    pthread_mutex_lock(&unwritten_lock);
    forget(owner);
    pthread_mutex_unlock(&unwritten_lock);
}

/* Tallies the view's unwritten elements, and with `mark` makes them written. */
static struct tally visit(struct shadow *shadow, const struct record *record, bool mark) {
    struct region region = region_of(record);
    struct tally found = {0};
    struct runs runs;
    runs_begin(&runs, region.layout);
    int shift = __builtin_ctzl((uint64_t)shadow->size);
    for (int64_t offset; runs_next(&runs, &offset);) {
        int64_t start = region.offset + offset, end = start + runs.length;
        if (start < 0 || end > (int64_t)shadow->owner->entry.bytes)
            continue;
        for (int64_t at = start >> shift, last = (end - 1) >> shift; at <= last;
             at = (at | 63) + 1) {
            uint64_t range =
                UINT64_MAX << at % 64 & UINT64_MAX >> (last > (at | 63) ? 0 : 63 - last % 64);
            uint64_t blank = range & ~shadow->written[at / 64];
            if (!blank)
                continue;
            tally_add(&found, ((at / 64 * 64 + __builtin_ctzl(blank)) << shift) - region.offset);
            shadow->written[at / 64] |= mark ? blank : 0;
            if (!(blank & (blank - 1)))
                continue;
            tally_add(&found,
                      ((at / 64 * 64 + 63 - __builtin_clzl(blank)) << shift) - region.offset);
            found.count += __builtin_popcountl(blank) - 2;
        }
    }
    return found;
}

/* Without memory for a shadow, the whole buffer counts as written. */
void unwritten_mark_written(struct record *record) {
    int saved_errno = errno;
    struct record *owner = owner_of(record);
    pthread_mutex_lock(&unwritten_lock);
    struct shadow *shadow = NULL;
    if (has_history(owner, HISTORY_UNWRITTEN) && !covers_its_buffer(record) &&
        !(shadow = shadow_of(owner)))
        shadow = add_shadow(owner);
    if (shadow && shadow->last_marked != record->entry.array.id) {
        shadow->unwritten -= visit(shadow, record, true).count;
        shadow->last_marked = record->entry.array.id;
    }
    if (!shadow || !shadow->unwritten)
        forget(owner);
    pthread_mutex_unlock(&unwritten_lock);
    errno = saved_errno;
}

bool unwritten_is_blank(const struct record *owner) {
    pthread_mutex_lock(&unwritten_lock);
    bool blank = has_history(owner, HISTORY_UNWRITTEN) && !shadow_of(owner);
    pthread_mutex_unlock(&unwritten_lock);
    return blank;
}

struct tally unwritten_in(const struct record *record) {
    const struct layout *layout = journal_find(record->entry.layout);
    struct tally found = {0};
    pthread_mutex_lock(&unwritten_lock);
    struct shadow *shadow = shadow_of(owner_of(record));
    if (layout && shadow) {
        found = visit(shadow, record, false);
    } else if (layout && has_history(owner_of(record), HISTORY_UNWRITTEN)) {
        struct runs runs;
        runs_begin(&runs, layout);
        found = (struct tally){runs.count * runs.length / element_size(layout), layout->low,
                               layout->high - element_size(layout)};
    }
    pthread_mutex_unlock(&unwritten_lock);
    return found;
}

bool unwritten_at(const struct record *record, int64_t offset) {
    const struct record *owner = owner_of(record);
    uint64_t byte = (uint64_t)(record->entry.offset + offset);
    pthread_mutex_lock(&unwritten_lock);
    const struct shadow *shadow = shadow_of(owner);
    uint64_t element = shadow ? byte / (uint64_t)shadow->size : 0;
    bool blank = byte < owner->entry.bytes && has_history(owner, HISTORY_UNWRITTEN) &&
                 !(shadow && shadow->written[element / 64] >> element % 64 & 1);
    pthread_mutex_unlock(&unwritten_lock);
    return blank;
}

void unwritten_list(const struct record *owner, int64_t first, int64_t count, uint8_t *bits) {
    pthread_mutex_lock(&unwritten_lock);
    const struct shadow *shadow = shadow_of(owner);
    int64_t end = has_history(owner, HISTORY_UNWRITTEN) ? count : 0;
    for (int64_t i = 0; i < end; i++)
        if (!shadow || !(shadow->written[(first + i) / 64] >> (first + i) % 64 & 1))
            bits[i / 8] |= (uint8_t)(1 << i % 8);
    pthread_mutex_unlock(&unwritten_lock);
}

void unwritten_report(struct thread *thread, struct call *call, const struct operand *input,
                      struct tally elements) {
    if (!elements.count)
        return;
    struct finding finding;
    finding_begin_in(&finding, KIND_UNINITIALIZED_READ, thread, call, input);
    finding_set_elements(&finding, input->layout, elements);
    finding_announce(thread, call, &finding);
}
