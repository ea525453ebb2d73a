#include "check/quarantine.h"

#include "check/blocks.h"
#include "check/patterns.h"
#include "check/peers.h"
#include "check/shield.h"
#include "check/zones.h"
#include "trace/findings.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

/* A shield takes microseconds at any size, which is what poisoning this much costs. */
enum { SHIELDED_BYTES = 64 << 10, RECENT_BLOCKS = 16, RECENT_BYTES = 32 << 10 };

struct held {
    struct record owner;
    struct guarded buffer;
    size_t footprint;
    bool shielded, reported;
    struct held *prev, *next;
};

/* Two, so that one large free does not push out every small one. Oldest first. */
static struct queue {
    struct held *blocks;
    uint64_t bytes;
} small, large;

pthread_mutex_t quarantine_lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t poison_of(const struct held *held) {
    return poison_pattern(held->buffer.layout ? (ftr_dtype)held->buffer.layout->dtype : FTR_U8);
}

static void poison(const struct held *held) {
    peers_look_away();
    pattern_fill(held->buffer.start, held->buffer.bytes, poison_of(held));
    peers_look_back();
}

static void begin_finding(struct finding *finding, struct thread *thread, const struct held *held) {
    finding_begin(finding, KIND_USE_AFTER_FREE, thread, &held->owner);
    finding->site.cause = CAUSE_POINTER;
}

static void report_store(struct thread *thread, struct call *call, bool by_call, struct held *held,
                         uint32_t stack) {
    const struct guarded *buffer = &held->buffer;
    size_t step = buffer->layout ? (size_t)element_size(buffer->layout) : 1;
    const char *first = buffer->start + held->owner.entry.offset;
    struct tally stores = {0};
    for (const char *at = buffer->start; at + step <= buffer->start + buffer->bytes; at += step)
        if (!pattern_holds_at(at, step, poison_of(held)))
            tally_add(&stores, at - first);
    struct finding finding;
    begin_finding(&finding, thread, held);
    finding.site.call = stack;
    finding.site.other = held->owner.written_at;
    finding_set_call(&finding, by_call ? call : NULL);
    finding_set_elements(&finding, buffer->layout, stores);
    finding.knows |= KNOWS_NEW;
    peers_copy_unseen(&finding.new_value, first + stores.lowest, step);
    held->reported = true;
    finding_announce(thread, call, &finding);
}

/* Once a block has had its finding, only a store that can be put down to an op gets another. */
static void check(struct thread *thread, struct call *call, bool by_call, struct held *held,
                  uint32_t stack) {
    if (held->shielded)
        return;
    peers_look_away();
    if (!pattern_is_intact(held->buffer.start, held->buffer.bytes, poison_of(held))) {
        if ((by_call || !held->reported) && check_is_on(KIND_USE_AFTER_FREE))
            report_store(thread, call, by_call, held, stack);
        poison(held);
    }
    peers_look_back();
}

static void let_go(struct thread *thread, struct held *blocks, uint32_t stack) {
    struct held *held, *next;
    DL_FOREACH_SAFE (blocks, held, next) {
        check(thread, innermost_call(thread), false, held, stack);
        if (held->shielded)
            shield_remove(held->buffer.start);
        block_free_slowly(held->buffer.start, held->buffer.bytes);
        free(held);
    }
}

static bool shield(struct thread *thread, const struct held *held) {
    struct finding model;
    begin_finding(&model, thread, held);
    return check_is_on(KIND_USE_AFTER_FREE) &&
           shield_put(thread,
                      &(struct shield_order){&held->owner, held->buffer.start, true, NULL, &model});
}

/* A block leaves only when the limit's worth has been freed after it, however large it is. */
void quarantine_add(struct thread *thread, const struct record *owner, char *start,
                    uint32_t stack) {
    struct held *held = malloc(sizeof *held), *leaving = NULL;
    size_t size = block_size(owner->entry.bytes);
    if (!held) {
        block_free(thread, start, owner->entry.bytes);
        return;
    }
    memcpy(&held->owner, owner, sizeof *owner);
    held->owner.freed = stack;
    held->buffer = guarded_at(owner, start);
    held->footprint = arena_own_pages(start, size).size;
    held->footprint =
        sizeof *held + (held->footprint ? held->footprint : size + 2 * block_margin(size));
    held->reported = false;
    held->shielded = owner->entry.bytes >= SHIELDED_BYTES && shield(thread, held);
    if (held->shielded)
        arena_set_idle(start, size, true);
    else
        poison(held);

    struct queue *queue = owner->entry.bytes >= SHIELDED_BYTES ? &large : &small;
    uint64_t limit = queue == &large ? options.quarantine : options.quarantine / 4;
    pthread_mutex_lock(&quarantine_lock);
    DL_APPEND(queue->blocks, held);
    queue->bytes += held->footprint;
    while ((held = queue->blocks) && queue->bytes - held->footprint >= limit) {
        queue->bytes -= held->footprint;
        DL_DELETE(queue->blocks, held);
        DL_APPEND(leaving, held);
    }
    pthread_mutex_unlock(&quarantine_lock);
    let_go(thread, leaving, stack);
}

void quarantine_check_recent(struct thread *thread, struct call *call, bool is_after) {
    pthread_mutex_lock(&quarantine_lock);
    struct held *held = small.blocks;
    for (uint64_t count = 0, bytes = 0; held && count < RECENT_BLOCKS && bytes < RECENT_BYTES;
         count++) {
        held = held->prev;
        check(thread, call, is_after, held, call->stack);
        bytes += held->buffer.bytes;
        if (held == small.blocks)
            break;
    }
    pthread_mutex_unlock(&quarantine_lock);
}

void quarantine_check_all(struct thread *thread, uint32_t stack) {
    struct held *held;
    pthread_mutex_lock(&quarantine_lock);
    DL_FOREACH (small.blocks, held)
        check(thread, innermost_call(thread), false, held, stack);
    DL_FOREACH (large.blocks, held)
        check(thread, innermost_call(thread), false, held, stack);
    pthread_mutex_unlock(&quarantine_lock);
}

bool quarantine_empty(struct thread *thread, uint32_t stack) {
    pthread_mutex_lock(&quarantine_lock);
    struct held *leaving = small.blocks;
    DL_CONCAT(leaving, large.blocks);
    small = large = (struct queue){0};
    pthread_mutex_unlock(&quarantine_lock);
    bool had_some = leaving != NULL;
    let_go(thread, leaving, stack);
    return had_some;
}

static struct held *held_in(const struct queue *queue, const char *address) {
    struct held *held;
    DL_FOREACH (queue->blocks, held) {
        size_t margin = block_margin(held->buffer.bytes);
        if ((uintptr_t)address - ((uintptr_t)held->buffer.start - margin) <
            held->buffer.bytes + 2 * margin)
            break;
    }
    return held;
}

static struct held *held_at(const char *address) {
    struct held *held = held_in(&large, address);
    return held ? held : held_in(&small, address);
}

bool quarantine_find(const char *address, struct record *owner, const char **start) {
    pthread_mutex_lock(&quarantine_lock);
    const struct held *held = held_at(address);
    if (held) {
        memcpy(owner, &held->owner, sizeof *owner);
        *start = held->buffer.start;
    }
    pthread_mutex_unlock(&quarantine_lock);
    return held != NULL;
}

void quarantine_excuse(const char *address) {
    pthread_mutex_lock(&quarantine_lock);
    struct held *held = held_at(address);
    if (held && !held->shielded)
        poison(held);
    pthread_mutex_unlock(&quarantine_lock);
}

void quarantine_undo_overrun(const struct overrun *overrun) {
    struct held *held;
    pthread_mutex_lock(&quarantine_lock);
    DL_FOREACH (small.blocks, held)
        if (zones_undo_overrun(&held->buffer, overrun))
            poison(held);
    pthread_mutex_unlock(&quarantine_lock);
}

static bool claim_for_wrap(struct thread *thread, const struct queue *queue, const char *address,
                           struct finding *finding) {
    pthread_mutex_lock(&quarantine_lock);
    struct held *held = held_in(queue, address);
    if (held) {
        begin_finding(finding, thread, held);
        held->reported = true;
        shield_remove(held->buffer.start);
    }
    pthread_mutex_unlock(&quarantine_lock);
    return held != NULL;
}

/* The small ones are many, so they are searched only for an operand that begins with poison. */
void quarantine_check_wrap(struct thread *thread, struct call *call,
                           const struct operand *operand) {
    const ftr_hook_entry *wrap = operand->record->entry.owner;
    const struct layout *layout = operand->layout;
    struct finding finding;
    if (!layout || !wrap->bytes)
        return;
    if (!claim_for_wrap(thread, &large, wrap->host, &finding) &&
        !(pattern_holds_at(wrap->host, (size_t)element_size(layout),
                           poison_pattern((ftr_dtype)layout->dtype)) &&
          claim_for_wrap(thread, &small, wrap->host, &finding)))
        return;
    finding_set_call(&finding, call);
    finding.site.cause = CAUSE_WRAP;
    finding.site.other = operand->record->created;
    finding_announce(thread, call, &finding);
}
