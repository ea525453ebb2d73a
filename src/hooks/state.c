/* What the tracer alone knows about an entry, for a client that saves a call. */
#include "check/unwritten.h"
#include "trace/journal.h"
#include "trace/options.h"

const char *ftr_hook_label(const ftr_hook_entry *entry) {
    return options.settings.recording ? journal_find(record_of(entry)->label) : NULL;
}

bool ftr_hook_unwritten(const ftr_hook_entry *owner, int64_t first, int64_t count, uint8_t *bits) {
    if (!options.settings.recording || !has_history(record_of(owner), HISTORY_UNWRITTEN))
        return false;
    unwritten_list(record_of(owner), first, count, bits);
    return true;
}
