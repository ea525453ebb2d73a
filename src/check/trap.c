#include "check/trap.h"

#include "check/arena.h"
#include "check/fault.h"
#include "check/mutation.h"
#include "trace/findings.h"
#include "trace/journal.h"
#include "trace/options.h"
#include "trace/reporter.h"
#include "trace/stack.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <utlist.h>

struct range {
    char *start;
    size_t size;
};

struct trap {
    struct call *call;     /* NULL outside every op */
    struct watched *input; /* NULL for a store through a read pointer */
    struct range opened;
    const char *address; /* the writable one */
    const char *element; /* its writable address, if the store was to an element */
    size_t element_size;
    bool silent;    /* it has no finding: a repeat of an earlier trap, or a check that is off */
    bool ambiguous; /* another op is as likely as `call` */
    struct finding finding, *stored;
    struct trap *prev, *next;
};

pthread_mutex_t trap_lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic int open_traps;
static struct trap *traps;

static bool buffer_holds(const ftr_hook_entry *owner, const char *address) {
    return (uintptr_t)address - (uintptr_t)owner->host < owner->bytes;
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
            input->witness = witness_take(&input->elements);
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
            if (!input->alias_distance || !buffer_holds(input->record->entry.owner, address))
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
    trap->finding.knows = KNOWS_ELEMENT | KNOWS_OLD;
    memcpy(&trap->finding.old_value, trap->element, trap->element_size);
}

/* These two return the owner of the buffer that was stored to, or NULL. */
static struct record *blame_input(struct trap *trap, const struct thread *thread,
                                  const char *address) {
    struct watched *input = trap->input;
    trap->silent = input->trapped;
    input->trapped = true;
    mutation_begin_finding(&trap->finding, thread, trap->call, input);
    if (trap->ambiguous)
        trap->finding.site.op = trap->finding.site.call = 0;
    note_element(trap, input->elements.layout, input->elements.first, address);
    if (!trap->silent && !input->witness && witness_is_exact(input->elements.layout))
        input->witness = witness_take(&input->elements);
    return owner_of(input->record);
}

static struct record *blame_read_pointer(struct trap *trap, const struct thread *thread,
                                         const char *address) {
    struct record array, owner;
    enum id_state state = ID_LIVE;
    if (!find_recent_read(thread, address, &array, &owner)) {
        state = registry_find_buffer(address, &owner);
        memcpy(&array, &owner, sizeof owner);
    }
    finding_begin(&trap->finding, state == ID_FREED ? KIND_USE_AFTER_FREE : KIND_INPUT_MUTATED,
                  thread, state == ID_UNKNOWN ? NULL : &array);
    trap->call = innermost_call(thread);
    if (trap->call) {
        trap->finding.site.op = trap->call->op;
        trap->finding.site.call = trap->call->stack;
    }
    if (state != ID_LIVE)
        return NULL;
    note_element(trap, journal_find(array.entry.layout), owner.entry.host + array.entry.offset,
                 address);
    return owner_of(&owner);
}

static bool open_pages(struct trap *trap, const struct alias_address *alias) {
    cover_all_calls(trap->opened);
    if (mprotect(trap->opened.start, trap->opened.size, PROT_READ | PROT_WRITE) == 0)
        return true;
    /* Past vm.max_map_count a mapping cannot be split, but a whole one can still be changed. */
    trap->opened = (struct range){alias->segment, alias->segment_size};
    cover_all_calls(trap->opened);
    return mprotect(trap->opened.start, trap->opened.size, PROT_READ | PROT_WRITE) == 0;
}

/* Runs under trap_lock. The fault is a store in the user's code, never inside malloc or one of
 * the tracer's locks, so it is safe to use them. */
static bool record_store(const char *fault, const struct alias_address *alias,
                         const ucontext_t *context) {
    struct thread *thread = thread_get();
    struct trap *trap = thread ? calloc(1, sizeof *trap) : NULL;
    if (!trap)
        return false;
    open_traps++;

    const char *address = alias->writable;
    size_t distance = (size_t)(fault - address);
    struct record array, holder;
    find_input(trap, thread, address, distance, find_recent_read(thread, address, &array, &holder));
    trap->address = address;
    DL_APPEND(traps, trap);
    struct record *owner = trap->input ? blame_input(trap, thread, address)
                                       : blame_read_pointer(trap, thread, address);
    trap->opened =
        owner ? pages_of(owner->entry.host + distance, owner->entry.bytes) : pages_of(fault, 1);
    trap->silent |= !check_is_on(trap->finding.site.kind);
    if (!trap->silent) {
        trap->finding.site.evidence = EVIDENCE_STORE;
        trap->finding.site.at = stack_capture_fault(context);
        if (trap->finding.site.kind == KIND_INPUT_MUTATED)
            trap->stored = mutation_raise(thread, &trap->finding, owner, trap->input);
        else
            finding_raise(&trap->finding);
    }
    return open_pages(trap, alias);
}

struct store {
    const char *fault;
    struct alias_address alias;
    const ucontext_t *context;
    bool recorded;
};

static void record_on_own_stack(void *argument) {
    struct store *store = argument;
    store->recorded = record_store(store->fault, &store->alias, store->context);
}

static bool handle_fault(const char *fault, const ucontext_t *context) {
    struct store store = {.fault = fault, .context = context};
    if (!arena_resolve(fault, &store.alias))
        return false;
    pthread_mutex_lock(&trap_lock);
    fault_run_on_spare_stack(record_on_own_stack, &store);
    pthread_mutex_unlock(&trap_lock);
    if (findings_raised())
        reporter_after_finding();
    return store.recorded;
}

void traps_start(void) {
    fault_handler_install(handle_fault);
}

/* The store has happened by now. If it left its element as it was, another may have changed. */
static void learn_new_value(struct trap *trap) {
    struct finding *finding = &trap->finding, compared = {0};
    if (trap->element) {
        memcpy(&finding->new_value, trap->element, trap->element_size);
        finding->knows |= KNOWS_NEW;
    }
    const struct watched *input = trap->input;
    if (input && input->witness && witness_differs(input->witness, &input->elements, &compared) &&
        compared.knows & KNOWS_ELEMENT) {
        finding->changed = compared.changed;
        if (finding->new_value == finding->old_value) {
            finding->knows = compared.knows;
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

static void discard(struct trap *trap) {
    mprotect(trap->opened.start, trap->opened.size, PROT_READ);
    DL_DELETE(traps, trap); /* NOLINT(clang-analyzer-core.NullDereference): it is listed */
    free(trap);
    open_traps--;
}

void traps_close(struct call *call) {
    pthread_mutex_lock(&trap_lock);
    struct trap *trap, *next;
    DL_FOREACH_SAFE (traps, trap, next) {
        if (trap->call && trap->call != call)
            continue;
        if (!trap->silent)
            learn_new_value(trap);
        if (call && trap->call && !trap->silent && !trap->ambiguous && call->status == FTR_OK)
            call->status = finding_fail(&trap->finding);
        discard(trap);
    }
    pthread_mutex_unlock(&trap_lock);
}

void traps_leave_buffer(const ftr_hook_entry *owner) {
    pthread_mutex_lock(&trap_lock);
    struct trap *trap;
    DL_FOREACH (traps, trap) {
        if (trap->input || !buffer_holds(owner, trap->address))
            continue;
        if (!trap->silent)
            learn_new_value(trap);
        mprotect(trap->opened.start, trap->opened.size, PROT_READ);
        trap->opened.size = 0;
        trap->element = trap->address = NULL;
    }
    pthread_mutex_unlock(&trap_lock);
    traps_close(NULL);
}

void traps_after_fork_in_child(void) {
    while (traps)
        discard(traps);
}
