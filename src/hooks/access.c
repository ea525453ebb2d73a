/* The hooks for pointers to an array's elements, and for its copy on a device. */
#include "check/arena.h"
#include "check/buffers.h"
#include "check/contents.h"
#include "check/fault.h"
#include "check/inspect.h"
#include "check/mutation.h"
#include "check/neighbours.h"
#include "check/race.h"
#include "check/stale.h"
#include "check/trap.h"
#include "check/unwritten.h"
#include "hooks/process.h"
#include "trace/events.h"
#include "trace/stack.h"

static struct thread *recording_thread(void) {
    return options.settings.recording ? thread_enter() : NULL;
}

const void *ftr_hook_read(ftr_hook_entry *entry) {
    struct record *record = record_of(entry);
    const char *first = entry->owner->host + entry->offset;
    struct thread *thread = recording_thread();
    if (!thread)
        return first;
    traps_settle();
    if (options.events)
        EVENT(thread, EVENT_READ, CALLER_STACK(), entry->array.id);
    if (!options.inspect)
        return first;
    race_check(thread, record, CAUSE_READ, 0);
    bool traps =
        check_is_on(KIND_INPUT_MUTATED) && record_flags(owner_of(record)) & RECORD_IN_ARENA;
    inspect_note_pointer(record, traps, 0);
    if (!traps)
        return first;
    fault_keep_handler(thread);
    struct call_stack *calls = thread->calls;
    calls->recent_reads[calls->read_count++ % RECENT_READS] = entry->array.id;
    return first + mapping_distance(entry->owner->bytes, 1);
}

static void inspect_write(struct thread *thread, struct record *record, uint32_t stack) {
    race_check(thread, record, CAUSE_WRITE, 0);
    inspect_note_pointer(record, 0, stack);
    if (call_depth(thread->calls)) {
        mutation_note_write(thread, record, stack);
        contents_note_inner_write(thread, record, false);
    }
    if (has_history(owner_of(record), HISTORY_UNWRITTEN))
        unwritten_mark_written(record);
    if (check_is_thorough(KIND_OUT_OF_BOUNDS))
        neighbours_note_pointer(record);
}

void *ftr_hook_write(ftr_hook_entry *entry) {
    struct thread *thread = recording_thread();
    if (thread) {
        traps_settle();
        uint32_t stack = options.events || options.inspect ? CALLER_STACK() : 0;
        if (options.events)
            EVENT(thread, EVENT_WRITE, stack, entry->array.id);
        if (options.inspect)
            inspect_write(thread, record_of(entry), stack);
    }
    return entry->owner->host + entry->offset;
}

ftr_status ftr_hook_expect(ftr_hook_entry *entry, bool writing, uint32_t op) {
    struct thread *thread = options.inspect ? thread_enter() : NULL;
    return thread ? race_check(thread, record_of(entry), writing ? CAUSE_WRITE : CAUSE_READ, op)
                  : FTR_OK;
}

ftr_status ftr_hook_allocate_special(ftr_hook_entry *owner,
                                     ftr_status (*allocate)(void **memory, size_t bytes),
                                     uint32_t op, void **memory) {
    struct thread *thread = thread_enter();
    if (!thread)
        return FTR_OUT_OF_MEMORY;
    buffers_expect_device();
    struct request request = {owner->bytes, owner->layout, op, 0, true};
    if (!allocate) {
        if (!(*memory = buffer_obtain(thread, &request, &(uint32_t){0})))
            return FTR_OUT_OF_MEMORY;
    } else {
        if (!budget_take(thread, &request))
            return FTR_OUT_OF_MEMORY;
        ftr_status status = allocate(memory, owner->bytes);
        if (status != FTR_OK) {
            budget_give(owner->bytes, true);
            return status == FTR_OUT_OF_MEMORY ? budget_exhausted(thread, &request) : status;
        }
    }
    __atomic_fetch_or(&owner->flags, RECORD_ON_DEVICE, __ATOMIC_RELAXED);
    return FTR_OK;
}

void ftr_hook_free_special(ftr_hook_entry *owner, void (*give_back)(void *memory), void *memory) {
    if (!give_back) {
        buffer_return(this_thread, record_of(owner), memory, true);
        return;
    }
    budget_give(owner->bytes, true);
    if (!(owner->flags & RECORD_KEEP_SPECIAL))
        give_back(memory);
}

void ftr_hook_transfer(ftr_hook_entry *entry, bool to_device, uint64_t bytes) {
    struct thread *thread = recording_thread();
    if (!thread)
        return;
    *(to_device ? &thread->block->totals.uploads : &thread->block->totals.downloads) += 1;
    if (options.events)
        EVENT(thread, to_device ? EVENT_UPLOAD : EVENT_DOWNLOAD, CALLER_STACK(), entry->array.id,
              bytes);
}

void ftr_hook_current(ftr_hook_entry *entry, ftr_hook_copies copies, uint32_t op) {
    struct record *record = record_of(entry);
    struct thread *thread;
    if (check_is_on(KIND_STALE_COPY) && has_history(owner_of(record), HISTORY_SEEN) &&
        (thread = thread_enter()))
        stale_note(thread, record, copies, op);
}
