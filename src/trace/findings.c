#include "trace/findings.h"

#include "trace/events.h"
#include "trace/journal.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>

struct known_finding {
    struct finding *stored;
    UT_hash_handle hh; /* keyed by stored->site */
};

pthread_mutex_t findings_lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_finding *known_findings;
static _Atomic uint64_t raised;

void finding_begin(struct finding *finding, enum finding_kind kind, const struct thread *thread,
                   const struct record *record) {
    memset(finding, 0, sizeof *finding);
    finding->count = 1;
    finding->site.kind = kind;
    finding->site.operand = -1;
    finding->step = current_step();
    finding->scope = thread->scope;
    finding->thread = thread->id;
    if (!record)
        return;
    finding->array = record->entry.array.id;
    finding->layout = record->entry.layout;
    finding->label = record->label;
    finding->site.created = record->created;
    finding->site.freed = kind == KIND_INPUT_MUTATED ? 0 : record->freed;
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

struct finding *finding_raise(const struct finding *finding) {
    struct known_finding *known;
    struct finding *first = NULL;
    raised++;
    pthread_mutex_lock(&findings_lock);
    HASH_FIND(hh, known_findings, &finding->site, sizeof finding->site, known);
    if (!known)
        first = store(finding);
    else if (known->stored->count == 0) /* the parent's */
        first = memcpy(known->stored, finding, sizeof *finding);
    else
        known->stored->count++;
    pthread_mutex_unlock(&findings_lock);
    return first;
}

ftr_status finding_fail(const struct finding *finding) {
    static const ftr_status statuses[] = {[KIND_INPUT_MUTATED] = FTR_INPUT_MUTATED,
                                          [KIND_USE_AFTER_FREE] = FTR_USE_AFTER_FREE,
                                          [KIND_DOUBLE_FREE] = FTR_DOUBLE_FREE};
    char message[sizeof this_thread->error] = "";
    FILE *out = fmemopen(message, sizeof message - 1, "w");
    if (out) {
        describe_finding(out, &journal_glossary, finding);
        fclose(out);
    }
    return ftr_fail(statuses[finding->site.kind], "%s: %s", kind_name(finding->site.kind), message);
}

uint64_t findings_raised(void) {
    return raised;
}

void findings_visit(void (*visit)(const struct finding *finding, void *context), void *context) {
    pthread_mutex_lock(&findings_lock);
    for (struct known_finding *known = known_findings; known; known = known->hh.next)
        if (known->stored->count)
            visit(known->stored, context);
    pthread_mutex_unlock(&findings_lock);
}

void findings_after_fork_in_child(void) {
    raised = 0;
    for (struct known_finding *known = known_findings; known; known = known->hh.next)
        known->stored->count = 0;
}
