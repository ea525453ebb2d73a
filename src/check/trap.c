#include "check/trap.h"

#include "check/crash.h"
#include "check/fault.h"
#include "check/locate.h"
#include "check/mutation.h"
#include "check/peers.h"
#include "check/quarantine.h"
#include "check/shapes.h"
#include "check/shield.h"
#include "check/zones.h"
#include "trace/file.h"
#include "trace/findings.h"
#include "trace/journal.h"
#include "trace/options.h"
#include "trace/reporter.h"
#include "trace/reproducers.h"
#include "trace/stack.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <utlist.h>

struct trap {
    struct call *call;     /* NULL outside every op */
    struct watched *input; /* NULL for a store through a read pointer */
    struct range opened;
    const char *address; /* the writable one */
    const char *element; /* its writable address, if the store was to an element */
    size_t element_size;
    struct guarded buffer; /* its start is NULL if the store was to none */
    bool silent;    /* it has no finding: a repeat of an earlier trap, or a check that is off */
    bool ambiguous; /* another op is as likely as `call` */
    struct finding finding, *stored;
    struct trap *prev, *next;
};

static struct trap *traps;

static bool buffer_holds(const ftr_hook_entry *owner, const char *address) {
    return (uintptr_t)address - (uintptr_t)owner->host < owner->bytes;
}

static bool block_holds(const ftr_hook_entry *owner, const char *address) {
    size_t margin = block_margin(owner->bytes);
    return (uintptr_t)address - ((uintptr_t)owner->host - margin) <
           block_size(owner->bytes) + 2 * margin;
}

static struct range pages_of(const char *start, size_t size) {
    size_t before = (uintptr_t)start % PAGE_BYTES;
    return (struct range){(char *)start - before, round_up(before + size, PAGE_BYTES)};
}

static void cover_inputs(struct call *call, struct range opened) {
    for (int i = 0; i < call->count; i++) {
        struct watched *input = &call->inputs[i];
        const struct layout *layout = input->elements.layout;
        const char *first = input->elements.first + input->alias_distance;
        if (input->alias_distance && !input->witness && !input->trapped &&
            first + layout->low < opened.start + opened.size && opened.start < first + layout->high)
            input->witness = witness_take(readable_elements(input));
    }
}

void traps_cover(struct call *call) {
    pthread_mutex_lock(&trap_lock);
    struct trap *trap;
    DL_FOREACH (traps, trap) {
        cover_inputs(call, trap->opened);
        for (int i = 0; trap->input && i < call->count; i++) /* that store may be yet to land */
            call->inputs[i].explained |= inputs_overlap(trap->input, &call->inputs[i]);
    }
    pthread_mutex_unlock(&trap_lock);
}

static void cover_all_calls(struct range opened) {
    struct call_cursor at = {0};
    for (struct call *call; (call = next_call(&at));)
        cover_inputs(call, opened);
}

/* Several ops may be reading the buffer. The likeliest culprit runs on the faulting thread, has
 * that element in its view, was given that alias, and is not built in; in that order. */
static void find_input(struct trap *trap, const struct thread *faulting, const char *address,
                       size_t distance, bool own_thread_only) {
    int best = -1;
    const struct thread *best_thread = NULL;
    struct call_cursor at = {0};
    for (struct call *call; (call = next_call(&at));) {
        for (int i = 0; i < call->count && (at.thread == faulting || !own_thread_only); i++) {
            struct watched *input = &call->inputs[i];
            if (!input->alias_distance || !block_holds(input->record->entry.owner, address))
                continue;
            int64_t offset = address - input->elements.first;
            int score = 8 * (at.thread == faulting) +
                        4 * (element_at_offset(input->elements.layout, offset) >= 0) +
                        2 * (input->alias_distance == distance) + !call->keeps_no_pointers;
            trap->ambiguous |=
                score == best && at.thread != best_thread && call->op != trap->call->op;
            if (score > best) {
                best = score;
                best_thread = at.thread;
                *trap = (struct trap){.call = call, .input = input};
            }
        }
    }
}

/* The newest array at the address whose read pointer this thread took, and its buffer's owner. */
static bool find_recent_read(const struct thread *thread, const char *address, struct record *array,
                             struct record *owner) {
    const struct call_stack *stack = thread->calls;
    for (unsigned age = 1; stack && age <= RECENT_READS; age++) {
        uint64_t id = stack->recent_reads[(stack->read_count - age) % RECENT_READS];
        if (!registry_copy(id, array) || !(array->state & STATE_LIVE) ||
            !registry_copy(array->entry.owner->array.id, owner) ||
            !buffer_holds(&owner->entry, address))
            continue;
        const struct layout *layout = journal_find(array->entry.layout);
        if (layout &&
            element_at_offset(layout, address - owner->entry.host - array->entry.offset) >= 0)
            return true;
    }
    return false;
}

static void note_element(struct trap *trap, const struct layout *layout, const char *first,
                         const char *address) {
    int64_t element = layout ? element_at_offset(layout, address - first) : -1;
    if (element < 0)
        return;
    trap->element_size = (size_t)dtype_size((ftr_dtype)layout->dtype);
    trap->element = address - (size_t)(address - first - layout->low) % trap->element_size;
    trap->finding.element = element;
    trap->finding.knows |= KNOWS_ELEMENT | KNOWS_OLD;
    memcpy(&trap->finding.old_value, trap->element, trap->element_size);
}

/* These return the owner of the live buffer whose elements were stored to, or NULL. */
static struct record *blame_input(struct trap *trap, const struct thread *thread) {
    struct watched *input = trap->input;
    struct record *owner = owner_of(input->record);
    trap->buffer = guarded_at(owner, owner->entry.host);
    mutation_begin_finding(&trap->finding, thread, trap->call, input);
    if (trap->ambiguous)
        trap->finding.site.op = trap->finding.site.call = 0;
    if (!buffer_holds(&owner->entry, trap->address)) {
        trap->finding.site.kind = KIND_OUT_OF_BOUNDS;
        trap->finding.site.cause = trap->address < owner->entry.host ? CAUSE_BEFORE : CAUSE_AFTER;
        finding_set_stray(&trap->finding, input->elements.layout,
                          trap->address - input->elements.first);
        trap->input = NULL;
        return NULL;
    }
    trap->silent = input->trapped;
    input->trapped = true;
    note_element(trap, input->elements.layout, input->elements.first, trap->address);
    if (!trap->silent && !input->witness && witness_is_exact(input->elements.layout))
        input->witness = witness_take(&input->elements);
    return owner;
}

static struct record *blame_array(struct trap *trap, const struct thread *thread,
                                  const struct record *array, const struct record *owner) {
    finding_begin(&trap->finding, KIND_INPUT_MUTATED, thread, array);
    finding_set_call(&trap->finding, trap->call);
    trap->buffer = guarded_at(owner, owner->entry.host);
    note_element(trap, journal_find(array->entry.layout), owner->entry.host + array->entry.offset,
                 trap->address);
    return owner_of(owner);
}

static struct record *blame_pointer(struct trap *trap, const struct thread *thread) {
    struct record array, owner;
    struct place place;
    trap->call = innermost_call(thread);
    if (find_recent_read(thread, trap->address, &array, &owner))
        return blame_array(trap, thread, &array, &owner);
    uint32_t shape = shape_record_at(trap->address);
    if (shape || !locate(thread, trap->address, &place) || !place.is_near) {
        finding_begin(&trap->finding, shape ? KIND_INPUT_MUTATED : KIND_OUT_OF_BOUNDS, thread,
                      NULL);
        finding_set_call(&trap->finding, trap->call);
        trap->finding.site.cause = shape ? CAUSE_SHAPE_RECORD : CAUSE_NONE;
        trap->finding.layout = shape;
        return NULL;
    }
    if (!place.is_freed && place.side == CAUSE_INSIDE)
        return blame_array(trap, thread, &place.owner, &place.owner);
    finding_begin_at(&trap->finding, thread, &place, KIND_INPUT_MUTATED);
    trap->buffer = guarded_at(&place.owner, (char *)place.start);
    return NULL;
}

/* The whole buffer, so that a loop over it traps once. */
static struct range pages_to_open(const struct trap *trap, size_t distance) {
    const char *start = trap->address, *end = start + 1, *buffer = trap->buffer.start;
    if (buffer) {
        start = buffer < start ? buffer : start;
        end = buffer + trap->buffer.bytes > end ? buffer + trap->buffer.bytes : end;
    }
    return pages_of(start + distance, (size_t)(end - start));
}

static bool open_pages(struct trap *trap, const struct arena_address *alias) {
    cover_all_calls(trap->opened);
    if (mprotect(trap->opened.start, trap->opened.size, PROT_READ | PROT_WRITE) == 0)
        return true;
    /* Past vm.max_map_count a mapping cannot be split, but a whole one can still be changed. */
    trap->opened = alias->whole;
    cover_all_calls(trap->opened);
    return mprotect(trap->opened.start, trap->opened.size, PROT_READ | PROT_WRITE) == 0;
}

static bool record_store(struct thread *thread, const char *fault,
                         const struct arena_address *alias, const ucontext_t *context) {
    struct trap *trap = calloc(1, sizeof *trap);
    if (!trap) { /* the store must go through all the same */
        file_lacks_memory();
        return mprotect(pages_of(fault, 1).start, PAGE_BYTES, PROT_READ | PROT_WRITE) == 0;
    }
    open_traps++;

    const char *address = alias->writable;
    size_t distance = (size_t)(fault - address);
    struct record array, holder;
    find_input(trap, thread, address, distance, find_recent_read(thread, address, &array, &holder));
    trap->address = address;
    DL_APPEND(traps, trap);
    struct record *owner = trap->input ? blame_input(trap, thread) : blame_pointer(trap, thread);
    trap->opened = pages_to_open(trap, distance);
    trap->silent |= !check_is_on(trap->finding.site.kind);
    if (!trap->silent) {
        trap->finding.site.evidence = EVIDENCE_STORE;
        trap->finding.site.at = stack_capture_fault(context);
        if (trap->finding.site.kind == KIND_INPUT_MUTATED)
            trap->stored = mutation_raise(thread, &trap->finding, owner, trap->input);
        else
            finding_raise(&trap->finding);
        if (trap->call && !trap->ambiguous)
            reproducers_note(trap->call->details, &trap->finding);
        reporter_after_finding(&trap->finding);
    }
    return open_pages(trap, alias);
}

struct access {
    const char *fault;
    struct arena_address address;
    bool is_store;
    const ucontext_t *context;
    bool may_go_on;
};

/* Runs under trap_lock. The fault is in the user's code, never inside malloc or one of the
 * tracer's locks, so it is safe to use them. */
static void take_access(void *argument) {
    struct access *access = argument;
    struct thread *thread = thread_get();
    peers_warn_of_resuming();
    peers_look_away();
    access->may_go_on =
        thread && (shield_take_fault(thread, &access->address, access->is_store, access->context) ||
                   (access->is_store && access->address.mapping &&
                    record_store(thread, access->fault, &access->address, access->context)));
    peers_look_back();
}

bool traps_take_fault(const char *address, bool is_store, const ucontext_t *context) {
    static struct spare_stack stack;
    struct access access = {.fault = address, .is_store = is_store, .context = context};
    if (!arena_resolve(address, &access.address) || access.address.in_gap)
        return false;
    pthread_mutex_lock(&trap_lock);
    fault_run_on(&stack, take_access, &access);
    pthread_mutex_unlock(&trap_lock);
    return access.may_go_on;
}

/* The store has happened by now. If it left its element as it was, another may have changed. */
static void learn_new_value(struct trap *trap) {
    struct finding *finding = &trap->finding, compared = {0};
    shield_allow_loads(trap->buffer.start);
    if (trap->element) {
        memcpy(&finding->new_value, trap->element, trap->element_size);
        finding->knows |= KNOWS_NEW;
    }
    const struct watched *input = trap->input;
    if (input && input->witness && witness_differs(input->witness, &input->elements, &compared) &&
        compared.knows & KNOWS_ELEMENT) {
        finding->changed = compared.changed;
        if (finding->new_value == finding->old_value) {
            finding->knows |= compared.knows;
            finding->element = compared.element;
            finding->old_value = compared.old_value;
            finding->new_value = compared.new_value;
        }
    }
    if (trap->stored) {
        size_t details = offsetof(struct finding, array);
        memcpy((char *)trap->stored + details, (char *)finding + details,
               sizeof *finding - details);
    }
}

/* A store that has been reported must not be found again, nor stay in a shape record. */
static void repair(struct trap *trap) {
    const struct finding_site *site = &trap->finding.site;
    if (!trap->address)
        return;
    if (site->cause == CAUSE_SHAPE_RECORD)
        shape_records_restore(trap->address);
    else if (site->kind == KIND_USE_AFTER_FREE)
        quarantine_excuse(trap->address);
    else if (site->kind == KIND_OUT_OF_BOUNDS && trap->buffer.start) {
        shield_remove(trap->buffer.start); /* or the painting would fault, under the lock */
        zones_paint(&trap->buffer);
    }
}

static void discard(struct trap *trap) {
    mprotect(trap->opened.start, trap->opened.size, PROT_READ);
    DL_DELETE(traps, trap); /* NOLINT(clang-analyzer-core.NullDereference): it is listed */
    free(trap);
    open_traps--;
}

void traps_close(struct call *call) {
    crash_settle();
    pthread_mutex_lock(&trap_lock);
    struct trap *trap, *next;
    DL_FOREACH_SAFE (traps, trap, next) {
        if (trap->call && trap->call != call)
            continue;
        if (!trap->silent)
            learn_new_value(trap);
        if (call && trap->call && !trap->silent && !trap->ambiguous && call->status == FTR_OK &&
            finding_is_error(&trap->finding))
            call->status = finding_fail(&trap->finding);
        if (trap->call && !trap->silent && !trap->ambiguous)
            trap->call->kinds |= 1U << trap->finding.site.kind;
        repair(trap);
        discard(trap);
    }
    pthread_mutex_unlock(&trap_lock);
}

void traps_leave_buffer(const ftr_hook_entry *owner) {
    pthread_mutex_lock(&trap_lock);
    struct trap *trap;
    DL_FOREACH (traps, trap) {
        if (trap->input || !trap->address || trap->buffer.start != owner->host)
            continue;
        if (!trap->silent)
            learn_new_value(trap);
        repair(trap);
        mprotect(trap->opened.start, trap->opened.size, PROT_READ);
        trap->opened.size = 0;
        trap->element = trap->address = NULL;
    }
    pthread_mutex_unlock(&trap_lock);
    traps_close(NULL);
}

void traps_after_fork_in_child(void) {
    while (traps) {
        repair(traps);
        discard(traps);
    }
}
