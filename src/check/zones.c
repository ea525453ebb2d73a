#include "check/zones.h"

#include "check/patterns.h"
#include "check/peers.h"
#include "check/quarantine.h"
#include "check/race.h"
#include "trace/findings.h"

enum { OVERRUN_REACH = 1 << 20, NARROW_BYTES = 256 };

/* Wider for a larger buffer, but never enough to show in the time of an op on it. */
static size_t zone_size(uint64_t bytes) {
    uint64_t size = bytes / 1024 / 32 * 32;
    return size < arena_small_margin ? arena_small_margin
           : size < LARGE_MARGIN     ? size
                                     : LARGE_MARGIN;
}

/* It differs between buffers, or a copy of one element too many would go unseen. As floats its
 * elements are small and of like size, so that adding or scaling changes them. */
static uint64_t zone_pattern(const struct guarded *buffer) {
    uint64_t random = (uintptr_t)buffer->start * 0x9E3779B97F4A7C15U;
    random ^= random >> 32;
    bool is_float = buffer->layout && dtype_is_float((ftr_dtype)buffer->layout->dtype);
    return is_float ? (random & 0x007F007F007F007F) | 0xA580A580A580A580
                    : random | 0x8080808080808080;
}

static char *zone_start(const struct guarded *buffer, bool before) {
    return before ? buffer->start - zone_size(buffer->bytes) : buffer->start + buffer->bytes;
}

static const char *outer_byte(const struct guarded *buffer, bool before) {
    return zone_start(buffer, before) + (before ? 0 : zone_size(buffer->bytes) - 1);
}

/* Small buffers are the common case, and their zones are too narrow to be worth a call. */
typedef uint64_t __attribute__((vector_size(16), aligned(1), may_alias)) piece;

UNSEEN_BY_SANITIZERS void zones_paint(const struct guarded *buffer) {
    size_t size = zone_size(buffer->bytes);
    piece *before = (piece *)(buffer->start - size),
          *after = (piece *)(buffer->start + buffer->bytes);
    uint64_t pattern = zone_pattern(buffer), shifted = pattern_from((char *)after, pattern);
    peers_look_away();
    if (size > NARROW_BYTES) {
        pattern_fill((char *)before, size, pattern);
        pattern_fill((char *)after, size, pattern);
    } else {
        for (size_t i = 0; i < size / sizeof(piece); i += 2) {
            before[i] = before[i + 1] = (piece){pattern, pattern};
            after[i] = after[i + 1] = (piece){shifted, shifted};
        }
    }
    peers_look_back();
}

UNSEEN_BY_SANITIZERS static bool zones_are_intact(const struct guarded *buffer) {
    size_t size = zone_size(buffer->bytes);
    const piece *before = (piece *)(buffer->start - size),
                *after = (piece *)(buffer->start + buffer->bytes);
    uint64_t pattern = zone_pattern(buffer), shifted = pattern_from((const char *)after, pattern);
    piece changes = {0};
    peers_look_away();
    if (size > NARROW_BYTES)
        changes[0] = !pattern_is_intact((const char *)before, size, pattern) ||
                     !pattern_is_intact((const char *)after, size, pattern);
    else
        for (size_t i = 0; i < size / sizeof(piece); i += 2)
            changes |= (before[i] ^ pattern) | (before[i + 1] ^ pattern) | (after[i] ^ shifted) |
                       (after[i + 1] ^ shifted);
    peers_look_back();
    return !(changes[0] | changes[1]);
}

static bool is_damaged_to_the_edge(const struct guarded *buffer, bool before) {
    return !pattern_holds_at(outer_byte(buffer, before) - (before ? 0 : 3), 4,
                             zone_pattern(buffer));
}

/* Zones under a shield wait for the buffer's next write or its free. */
static bool host_has_zones(const struct record *owner) {
    return record_flags(owner) & RECORD_IN_ARENA && !has_history(owner, HISTORY_STALE);
}

static void each_live_buffer(void (*visit)(const struct record *owner, void *context),
                             void *context) {
    for (uint32_t slot = 1; slot < registry_slot_end(); slot++) {
        struct record *record = registry_pin_slot(slot);
        if (record && host_has_zones(owner_of(record)))
            visit(owner_of(record), context);
        if (record)
            ftr_hook_unpin(&record->entry);
    }
}

bool zones_undo_overrun(const struct guarded *buffer, const struct overrun *overrun) {
    uintptr_t from = (uintptr_t)overrun->edge,
              edge = (uintptr_t)outer_byte(buffer, !overrun->backwards);
    bool is_reached = (overrun->backwards ? from - edge : edge - from) < OVERRUN_REACH &&
                      is_damaged_to_the_edge(buffer, !overrun->backwards);
    if (is_reached)
        zones_paint(buffer);
    return is_reached;
}

static void undo_in_live_buffer(const struct record *owner, void *overrun) {
    struct guarded buffer = guarded_at(owner, owner->entry.host);
    zones_undo_overrun(&buffer, overrun);
}

/* False if the zone is intact. The element is the damaged one nearest the buffer. */
static bool describe_damage(const struct guarded *buffer, bool before, const char *first,
                            struct finding *finding) {
    const struct layout *layout = journal_find(finding->layout);
    size_t step = layout ? (size_t)element_size(layout) : 1;
    const char *start = zone_start(buffer, before);
    struct tally damage = {0};
    for (const char *at = start; at + step <= start + zone_size(buffer->bytes); at += step)
        if (!pattern_holds_at(at, step, zone_pattern(buffer)))
            tally_add(&damage, at - first);
    if (!damage.count)
        return false;
    int64_t nearest = before ? damage.highest : damage.lowest;
    finding->site.cause = before ? CAUSE_BEFORE : CAUSE_AFTER;
    finding->knows |= KNOWS_NEW;
    finding_set_stray(finding, layout, nearest);
    peers_copy_unseen(&finding->new_value, first + nearest, step);
    if (layout && !is_damaged_to_the_edge(buffer, before))
        finding->changed = damage.count;
    return true;
}

/* Announces `model` for each damaged zone, counting elements from `first`, and paints it anew. An
 * overrun that went on has damaged other buffers, which must not each get a finding. */
static void zones_report(struct thread *thread, struct call *call, const struct guarded *buffer,
                         const struct finding *model, const char *first) {
    peers_look_away();
    for (int before = 0; before < 2; before++) {
        struct finding finding;
        finding_copy(&finding, model);
        if (!describe_damage(buffer, before, first, &finding))
            continue;
        finding_announce(thread, call, &finding);
        struct overrun overrun = {outer_byte(buffer, before), before};
        if (is_damaged_to_the_edge(buffer, before)) {
            each_live_buffer(undo_in_live_buffer, &overrun);
            quarantine_undo_overrun(&overrun);
        }
    }
    zones_paint(buffer);
    peers_look_back();
}

static void report_unattributed(struct thread *thread, struct call *call,
                                const struct record *owner, const struct guarded *buffer,
                                uint32_t stack) {
    struct finding finding;
    finding_begin(&finding, KIND_OUT_OF_BOUNDS, thread, owner);
    finding.site.call = stack;
    if (call && owner->created == call->stack && call == innermost_call(thread) && owner->op &&
        !(owner->state & STATE_LIVE))
        finding_set_call(&finding, call); /* one of its temporaries */
    else
        finding.site.other = owner->written_at;
    zones_report(thread, call, buffer, &finding, buffer->start + owner->entry.offset);
}

void zones_check(struct thread *thread, const struct record *owner, char *start, uint32_t stack) {
    struct guarded buffer = guarded_at(owner, start);
    if (UNLIKELY(!zones_are_intact(&buffer)))
        report_unattributed(thread, innermost_call(thread), owner, &buffer, stack);
}

/* A built-in op may still be in the device's queue, unless the data checks have waited for it. */
static bool has_zones(const struct call *call, const struct operand *operand) {
    if (!is_on_device(call))
        return host_has_zones(owner_of(operand->record));
    return call->device.wait && (call->reads_data || !call->keeps_no_pointers) &&
           arena_resolve(block_of(operand), &(struct arena_address){0});
}

void zones_check_before(struct thread *thread, struct call *call) {
    for (const struct operand *at = call->operands; at < call->operands + call->operand_count;
         at++) {
        const struct record *owner = owner_of(at->record);
        if (at->use & FTR_HOOK_FRESH || !has_history(owner, HISTORY_EXPOSED) ||
            is_on_device(call) || !host_has_zones(owner))
            continue;
        struct guarded buffer = guarded_at(owner, owner->entry.host);
        if (UNLIKELY(!zones_are_intact(&buffer)) && !has_other_writers(call, owner))
            report_unattributed(thread, call, owner, &buffer, call->stack);
    }
}

/* Of several ops that write one buffer, a user's whose view reaches a damaged end is blamed. */
static bool is_a_suspect(const struct call *call, const struct operand *operand,
                         const struct guarded *buffer) {
    const struct layout *layout = operand->layout;
    if (call->keeps_no_pointers || !layout)
        return !call->keeps_no_pointers;
    bool before = !pattern_is_intact(zone_start(buffer, true), zone_size(buffer->bytes),
                                     zone_pattern(buffer));
    return before ? operand->first + layout->low == buffer->start
                  : operand->first + layout->high == buffer->start + buffer->bytes;
}

static bool has_trapped(const struct call *call, const struct operand *operand) {
    for (int i = 0; call->status != FTR_OK && i < call->count; i++)
        if (call->inputs[i].trapped && call->inputs[i].operand == operand->number)
            return true;
    return false;
}

void zones_check_after(struct thread *thread, struct call *call) {
    for (const struct operand *at = call->operands; at < call->operands + call->operand_count;
         at++) {
        if (!(at->written || UNLIKELY(has_trapped(call, at))) || !has_zones(call, at))
            continue;
        struct guarded buffer = guarded_at(owner_of(at->record), block_of(at));
        if (LIKELY(zones_are_intact(&buffer)))
            continue;
        struct finding finding;
        finding_begin_in(&finding, KIND_OUT_OF_BOUNDS, thread, call, at);
        bool shared = has_other_writers(call, owner_of(at->record));
        finding.knows |= shared ? KNOWS_OTHER_SUSPECT : 0;
        peers_look_away();
        bool is_blamed = !shared || is_a_suspect(call, at, &buffer);
        peers_look_back();
        if (is_blamed)
            zones_report(thread, call, &buffer, &finding, at->first);
        if (is_blamed && call->reads_data)
            contents_of(call, at)->is_strayed = true;
    }
}

static void check_live_buffer(const struct record *owner, void *stack) {
    if (has_history(owner, HISTORY_EXPOSED) && !owner->users)
        zones_check(this_thread, owner, owner->entry.host, *(uint32_t *)stack);
}

void zones_check_all(uint32_t stack) {
    each_live_buffer(check_live_buffer, &stack);
}
