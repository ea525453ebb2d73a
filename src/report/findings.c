/* The findings that a process raised as it ran. */
#include "formulas/text.h"
#include "report/phrase.h"
#include "report/report.h"

/* Findings on ids whose records were gone, sorted by id. Their stacks may be in the events. */
struct orphans {
    struct finding **items;
    size_t count;
};

static int compare_arrays(const void *left, const void *right) {
    uint64_t a = (*(struct finding *const *)left)->array;
    uint64_t b = (*(struct finding *const *)right)->array;
    return (a > b) - (a < b);
}

static void adopt(const struct event *event, void *context) {
    const struct orphans *orphans = context;
    if (event->kind > EVENT_LABEL)
        return;
    struct finding key = {.array = event->arguments[0]}, *key_address = &key;
    struct finding **at = bsearch(&key_address, orphans->items, orphans->count,
                                  sizeof(struct finding *), compare_arrays);
    while (at && at > orphans->items && at[-1]->array == key.array)
        at--;
    for (; at && at < orphans->items + orphans->count && (*at)->array == key.array; at++) {
        if (event->kind == EVENT_CREATE || event->kind == EVENT_VIEW) {
            (*at)->site.created = event->stack;
            (*at)->layout = (uint32_t)event->arguments[1];
        } else if (event->kind == EVENT_FREE) {
            (*at)->site.freed = event->stack;
        } else if (event->kind == EVENT_LABEL) {
            (*at)->label = (uint32_t)event->arguments[1];
        }
    }
}

static void complete_orphans(struct trace *trace) {
    struct orphans orphans = {0};
    for (size_t i = 0; i < trace->entry_count; i++) {
        struct finding *finding = (struct finding *)trace_entry(trace, i, ENTRY_FINDING);
        if (!finding || finding->site.freed ||
            (finding->site.kind != KIND_USE_AFTER_FREE && finding->site.kind != KIND_DOUBLE_FREE))
            continue;
        orphans.items = grow(orphans.items, orphans.count, sizeof(struct finding *));
        orphans.items[orphans.count++] = finding;
    }
    if (!orphans.items)
        return;
    qsort(orphans.items, orphans.count, sizeof(struct finding *), compare_arrays);
    trace_visit_events(trace, adopt, &orphans);
    free(orphans.items);
}

static json_t *index_of(const struct layout *layout, int64_t element) {
    int64_t index[FTR_MAX_RANK] = {0};
    layout_index(layout, element, index);
    json_t *list = json_array();
    for (uint32_t axis = 0; axis < layout->rank; axis++)
        json_array_append_new(list, json_integer(index[axis]));
    return list;
}

/* Values are text, because JSON has no NaN and its readers round large integers. */
static void set_element_fields(json_t *item, const struct finding *finding,
                               const struct layout *layout) {
    char text[ELEMENT_TEXT_SIZE];
    ftr_dtype dtype = (ftr_dtype)layout->dtype;
    unsigned kind = finding->site.kind;
    if (finding->knows & KNOWS_ELEMENT)
        set_field(item, "element",
                  kind == KIND_OUT_OF_BOUNDS ? json_pack("[I]", (json_int_t)finding->element)
                                             : index_of(layout, finding->element));
    if (finding->knows & KNOWS_ELEMENT &&
        (kind == KIND_UNWRITTEN_OUTPUT || kind == KIND_UNINITIALIZED_READ))
        set_field(item, "last_element", index_of(layout, finding->last_element));
    if (finding->knows & KNOWS_BLOCK)
        set_field(item, "block",
                  json_pack("[oo]", index_of(layout, finding->element),
                            index_of(layout, finding->last_element)));
    if (finding->knows & KNOWS_OLD)
        set_field(item, "old", json_string(element_text(text, dtype, &finding->old_value)));
    if (finding->knows & KNOWS_NEW)
        set_field(item, "new", json_string(element_text(text, dtype, &finding->new_value)));
    if (finding->changed > 0)
        set_field(item, kind == KIND_INPUT_MUTATED ? "changed" : "elements",
                  json_integer(finding->changed));
}

static json_t *stacks_of(const struct analysis *analysis, const struct finding_site *site) {
    const struct {
        const char *name;
        uint32_t stack;
    } stacks[] = {{"at", site->at},
                  {"call", site->call},
                  {"created", site->created},
                  {"freed", site->freed},
                  {"other", site->other}};
    json_t *result = json_object();
    for (size_t i = 0; i < sizeof stacks / sizeof *stacks; i++)
        if (stacks[i].stack)
            set_field(result, stacks[i].name,
                      symbols_stack(analysis->symbols, analysis->trace, stacks[i].stack,
                                    i == 0 && site->evidence != EVIDENCE_CALL));
    return result;
}

static void set_operand_fields(json_t *item, const char *index_key, const char *role_key,
                               int32_t operand) {
    if (operand < 0)
        return;
    set_field(item, index_key, json_integer(operand % OPERAND_OUTPUT));
    set_field(item, role_key, json_string(operand >= OPERAND_OUTPUT ? "output" : "input"));
}

json_t *largest_arrays(const struct analysis *analysis, uint64_t number) {
    const struct trace *trace = analysis->trace;
    const struct large_array *arrays = trace_entry(trace, number, ENTRY_LARGEST);
    json_t *list = json_array();
    for (size_t i = 0; arrays && i < trace_entry_size(arrays) / sizeof *arrays; i++) {
        json_t *item = json_pack("{so so}", "array", json_count(arrays[i].array), "bytes",
                                 json_count(arrays[i].bytes));
        set_type_fields(item, trace, arrays[i].layout, arrays[i].label);
        set_field(item, "op", json_text(trace_entry(trace, arrays[i].op, ENTRY_NAME)));
        set_field(item, "created",
                  symbols_stack(analysis->symbols, trace, arrays[i].created, false));
        json_array_append_new(list, item);
    }
    return list;
}

static void set_fields_of_kind(const struct analysis *analysis, json_t *item,
                               const struct finding *finding) {
    if (finding->site.kind == KIND_RACE) {
        set_field(item, "other_thread", json_count(finding->other_thread));
        if (!finding->site.op) { /* then the op in progress is the only one */
            json_object_set(item, "op", json_object_get(item, "other_op"));
            set_operand_fields(item, "operand", "role", finding->site.other_operand);
        }
    } else if (finding->site.kind == KIND_MEMORY_LIMIT) {
        set_field(item, "largest", largest_arrays(analysis, finding->memory.largest));
    } else if (finding->site.kind == KIND_CRASH) {
        set_field(item, "signal", json_count(finding->crash.signal));
        if (finding->knows & KNOWS_ADDRESS)
            set_field(item, "address", json_sprintf("0x%" PRIx64, finding->crash.address));
    }
}

static json_t *item_for(const struct analysis *analysis, const struct finding *finding) {
    const struct trace *trace = analysis->trace;
    const struct finding_site *site = &finding->site;
    struct phrase message;
    describe_finding(phrase_begin(&message), &trace->glossary, finding);
    json_t *item =
        json_pack("{ss ss so so ss*}", "kind", kind_name(site->kind), "severity",
                  site->is_warning ? "warning" : "error", "count", json_count(finding->count),
                  "message", phrase_end(&message), "cause", cause_name(site->cause));
    set_field(item, "op", json_text(trace_entry(trace, site->op, ENTRY_NAME)));
    set_operand_fields(item, "operand", "role", site->operand);
    set_field(item, "other_op", json_text(trace_entry(trace, site->other_op, ENTRY_NAME)));
    set_operand_fields(item, "other_operand", "other_role", site->other_operand);
    if (site->evidence == EVIDENCE_LOAD || site->evidence == EVIDENCE_STORE)
        set_field(item, "access", json_string(site->evidence == EVIDENCE_LOAD ? "load" : "store"));
    if (finding->knows & KNOWS_ON_DEVICE)
        set_field(item, "on_device", json_true());
    set_fields_of_kind(analysis, item, finding);
    if (finding->array)
        set_field(item, "array", json_count(finding->array));
    if (finding->bytes)
        set_field(item, "bytes", json_count(finding->bytes));
    set_type_fields(item, trace, finding->layout, finding->label);
    const struct layout *layout = trace_entry(trace, finding->layout, ENTRY_LAYOUT);
    if (layout)
        set_element_fields(item, finding, layout);
    if (site->evidence == EVIDENCE_HOST_COMPARED || site->evidence == EVIDENCE_DEVICE_COMPARED)
        set_field(item, "compared",
                  json_string(site->evidence == EVIDENCE_HOST_COMPARED ? "host" : "device"));
    set_field(item, "step", json_count(finding->step));
    set_field(item, "scope", json_text(trace_entry(trace, finding->scope, ENTRY_NAME)));
    set_field(item, "thread", json_count(finding->thread));
    set_field(item, "stacks", stacks_of(analysis, site));
    return item;
}

json_t *finding_of_site(const struct analysis *analysis, enum finding_kind kind,
                        const struct site_total *total, json_t *message) {
    const struct trace *trace = analysis->trace;
    json_t *item = json_pack("{ss ss so so so so}", "kind", kind_name(kind), "severity", "warning",
                             "count", json_count(total->count), "message", message, "array",
                             json_count(total->array), "bytes", json_count(total->bytes));
    set_field(item, "op", json_text(trace_entry(trace, total->site.op, ENTRY_NAME)));
    set_type_fields(item, trace, total->layout, total->site.label);
    if (total->site.places & PLACE_DEVICE)
        set_field(item, "on_device", json_true());
    set_field(item, "scope", json_text(trace_entry(trace, total->site.scope, ENTRY_NAME)));
    set_field(item, "stacks",
              json_pack("{so}", "created",
                        symbols_stack(analysis->symbols, trace, total->site.created, false)));
    return item;
}

void add_finding(const struct analysis *analysis, json_t *item, enum finding_kind kind) {
    static const char *const names[] = {"op", "other_op", "label"};
    json_t *list = analysis->suppressions, *found = NULL;
    if (!filter_admits_finding(analysis->filter, item)) {
        json_decref(item);
        return;
    }
    for (size_t i = 0; i < sizeof names / sizeof *names && !found; i++)
        found = suppression_naming(list, kind, text_at(item, names[i]));
    if (!found && !(found = suppression_in_stacks(list, kind, json_object_get(item, "stacks")))) {
        merge_into(analysis->findings, item, analysis->trace);
        return;
    }
    suppression_count(found, count_at(item, "count"));
    json_decref(item);
}

/* A fault that went to the program's own handler was a crash only if nothing followed it. */
static bool has_happened(const struct trace *trace, const struct finding *finding) {
    bool in_doubt = finding->site.kind == KIND_CRASH && finding->knows & KNOWS_HANDLER;
    return finding->count && !(in_doubt && (trace->running || trace->header.flags & TRACE_EXITED));
}

void analyse_findings(const struct analysis *analysis) {
    struct trace *trace = analysis->trace;
    complete_orphans(trace);
    for (size_t i = 0; i < trace->entry_count; i++) {
        const struct finding *finding = trace_entry(trace, i, ENTRY_FINDING);
        if (!finding || !has_happened(trace, finding))
            continue;
        /* What the process hid stays hidden, even if the symbols that it matched are gone. */
        const struct rule *rule = trace_entry(trace, finding->hidden_by, ENTRY_RULE);
        if (rule)
            suppression_count(
                suppression_share(analysis->suppressions, analysis->suppressions, rule),
                finding->count);
        else
            add_finding(analysis, item_for(analysis, finding), finding->site.kind);
    }
}
