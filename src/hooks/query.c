/* Questions to the registry from inside the process. */
#include "check/inspect.h"
#include "hooks/process.h"
#include "trace/journal.h"
#include "trace/options.h"
#include "trace/reporter.h"
#include "trace/stack.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

static ftr_status check_query(const char *function, bool has_arguments) {
    if (!has_arguments)
        return ftr_fail(FTR_INVALID_ARGUMENT, "%s: an argument is NULL", function);
    if (!ftr_hook_start()->recording)
        return ftr_fail(FTR_NOT_RECORDED, "%s: nothing is recorded at level off; set FUNCTRACE",
                        function);
    return FTR_OK;
}

/* `owner` is NULL for a view whose buffer may be gone. */
static void fill_in(ftr_record *result, const struct record *record, const ftr_hook_entry *owner) {
    const struct layout *layout = journal_find(record->entry.layout);
    *result = (ftr_record){
        .array = record->entry.array,
        .owner = owner ? owner->array : (ftr_array){0},
        .live = record->state & STATE_LIVE,
        .dtype = layout ? (ftr_dtype)layout->dtype : (ftr_dtype)0,
        .rank = layout ? (int)layout->rank : 0,
        .shape = layout ? layout->sizes : NULL,
        .strides = layout ? layout->sizes + layout->rank : NULL,
        .bytes = owner ? owner->bytes : 0,
        .label = journal_find(record->label),
        .scope = journal_find(record->scope),
        .op = journal_find(record->op),
        .step = record->step,
        .thread = record->thread,
        .created = record->created,
        .freed = record->freed,
    };
}

static void fill_in_pinned(ftr_record *result, struct record *record) {
    fill_in(result, record, record->entry.owner);
    ftr_hook_unpin(&record->entry);
}

ftr_status ftr_registry_lookup(ftr_array array, ftr_record *result) {
    ftr_status status = check_query("ftr_registry_lookup", result);
    if (status != FTR_OK)
        return status;
    struct record *live = registry_pin(array.id), freed;
    if (live)
        fill_in_pinned(result, live);
    else if (registry_classify(array.id) != ID_FREED)
        return ftr_fail(FTR_BAD_ID, "%" PRIu64 " is not an array's id", array.id);
    else if (options.free_stacks && registry_copy(array.id, &freed))
        fill_in(result, &freed, freed.entry.flags & RECORD_VIEW ? NULL : &freed.entry);
    else
        return ftr_fail(FTR_NOT_RECORDED, "array %" PRIu64 " was freed, and its record is gone",
                        array.id);
    return FTR_OK;
}

ftr_status ftr_registry_walk(bool (*visit)(const ftr_record *record, void *context),
                             void *context) {
    ftr_status status = check_query("ftr_registry_walk", visit);
    uint32_t end = status == FTR_OK ? registry_slot_end() : 0;
    for (uint32_t slot = 1; slot < end; slot++) {
        struct record *record = registry_pin_slot(slot);
        if (!record)
            continue;
        ftr_record result;
        fill_in_pinned(&result, record);
        if (!visit(&result, context))
            break;
    }
    return status;
}

ftr_status ftr_report_now(int fd, const char *format) {
    ftr_status status = check_query("ftr_report_now", format);
    if (status != FTR_OK)
        return status;
    if (strcmp(format, "text") != 0 && strcmp(format, "json") != 0)
        return ftr_fail(FTR_INVALID_ARGUMENT, "ftr_report_now: \"%s\" is not text or json", format);
    if (fcntl(fd, F_GETFD) < 0)
        return ftr_fail(FTR_IO_ERROR, "ftr_report_now: descriptor %d is not open", fd);
    struct thread *thread = thread_enter();
    if (thread)
        inspect_everything(thread, CALLER_STACK());
    return reporter_write(fd, format);
}
