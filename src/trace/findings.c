#include "trace/findings.h"

#include "trace/events.h"
#include "trace/journal.h"
#include "trace/matching.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uthash.h>

struct known_finding {
    struct finding *stored;
    UT_hash_handle hh; /* keyed by stored->site */
};

pthread_mutex_t findings_lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_finding *known_findings;
static _Atomic uint64_t errors, warnings;

void finding_stamp(struct finding *finding, const struct thread *thread) {
    finding->step = current_step();
    finding->scope = thread ? thread->scope : 0;
    finding->thread = thread ? thread->id : (uint32_t)gettid();
}

void finding_begin(struct finding *finding, enum finding_kind kind, const struct thread *thread,
                   const struct record *record) {
    memset(finding, 0, sizeof *finding);
    finding->count = 1;
    finding->site.kind = kind;
    finding->site.is_warning = kind == KIND_NON_FINITE && !options.non_finite_is_error;
    finding->site.operand = finding->site.other_operand = NO_OPERAND;
    finding_stamp(finding, thread);
    if (!record)
        return;
    finding->array = record->entry.array.id;
    finding->layout = record->entry.layout;
    finding->label = record->label;
    finding->knows = record_flags(owner_of(record)) & RECORD_ON_DEVICE ? KNOWS_ON_DEVICE : 0;
    finding->site.created = record->created;
    if (kind == KIND_USE_AFTER_FREE || kind == KIND_DOUBLE_FREE)
        finding->site.freed = record->freed;
    const struct layout *layout = journal_find(record->entry.layout);
    struct geometry geometry;
    if (layout && geometry_measure((ftr_dtype)layout->dtype, (int)layout->rank, layout->sizes,
                                   layout->sizes + layout->rank, &geometry))
        finding->bytes = (uint64_t)(geometry.count * dtype_size((ftr_dtype)layout->dtype));
    else
        finding->bytes = record->entry.bytes;
}

static struct finding *store(const struct finding *finding) {
    struct finding *stored = journal_append(ENTRY_FINDING, finding, sizeof *finding);
    struct known_finding *known = stored ? malloc(sizeof *known) : NULL;
    if (known) {
        known->stored = stored;
        HASH_ADD_KEYPTR(hh, known_findings, &stored->site, sizeof stored->site, known);
        if (!known->hh.tbl)
            free(known);
    }
    return stored;
}

struct finding *finding_reserve(enum finding_kind kind) {
    pthread_mutex_lock(&findings_lock);
    struct finding *stored = store(&(struct finding){.site.kind = kind});
    pthread_mutex_unlock(&findings_lock);
    return stored;
}

struct finding *finding_raise(struct finding *finding) {
    struct known_finding *known;
    struct finding *first = NULL;
    finding->hidden_by = finding->site.named_by = suppression_by_name(finding);
    pthread_mutex_lock(&findings_lock);
    HASH_FIND(hh, known_findings, &finding->site, sizeof finding->site, known);
    if (known) {
        finding->hidden_by = known->stored->hidden_by;
        if (known->stored->count == 0) /* the parent's, or only asked about */
            first = memcpy(known->stored, finding, sizeof *finding);
        else
            known->stored->count += finding->count;
    } else if ((first = store(finding)) && !finding->hidden_by) {
        first->hidden_by = finding->hidden_by = suppression_by_stack(&finding->site);
    }
    pthread_mutex_unlock(&findings_lock);
    if (!finding->hidden_by)
        *(finding->site.is_warning ? &warnings : &errors) += finding->count;
    return first;
}

/* It is stored with a count of 0, so that the answer is kept. */
bool finding_would_be_hidden(struct finding *finding) {
    if (!suppressions_cover(finding->site.kind))
        return false;
    finding->count = 0;
    finding_raise(finding);
    return finding->hidden_by != 0;
}

ftr_status finding_fail(const struct finding *finding) {
    static const ftr_status statuses[KIND_END] = {[KIND_INPUT_MUTATED] = FTR_INPUT_MUTATED,
                                                  [KIND_OUT_OF_BOUNDS] = FTR_OUT_OF_BOUNDS,
                                                  [KIND_USE_AFTER_FREE] = FTR_USE_AFTER_FREE,
                                                  [KIND_DOUBLE_FREE] = FTR_DOUBLE_FREE,
                                                  [KIND_RACE] = FTR_RACE,
                                                  [KIND_STALE_COPY] = FTR_STALE_COPY,
                                                  [KIND_OVERLAP] = FTR_OVERLAP,
                                                  [KIND_UNINITIALIZED_READ] =
                                                      FTR_UNINITIALIZED_READ,
                                                  [KIND_UNWRITTEN_OUTPUT] = FTR_UNWRITTEN_OUTPUT,
                                                  [KIND_MEMORY_LIMIT] = FTR_MEMORY_LIMIT,
                                                  [KIND_NON_FINITE] = FTR_NON_FINITE};
    char message[sizeof this_thread->error] = "";
    FILE *out = fmemopen(message, sizeof message - 1, "w");
    if (out) {
        describe_finding(out, &journal_glossary, finding);
        fclose(out);
    }
    return ftr_fail(statuses[finding->site.kind], "%s: %s", kind_name(finding->site.kind), message);
}

uint64_t findings_errors(void) {
    return errors;
}

uint64_t findings_warnings(void) {
    return warnings;
}

void findings_visit(void (*visit)(const struct finding *finding, void *context), void *context) {
    pthread_mutex_lock(&findings_lock);
    for (struct known_finding *known = known_findings; known; known = known->hh.next)
        if (known->stored->count)
            visit(known->stored, context);
    pthread_mutex_unlock(&findings_lock);
}

void findings_after_fork_in_child(void) {
    errors = warnings = 0;
    for (struct known_finding *known = known_findings; known; known = known->hh.next)
        known->stored->count = 0;
}
