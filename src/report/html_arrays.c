#include "report/html_arrays.h"

#include "report/phrase.h"

#include <string.h>
#include <uthash.h>

enum { EVENTS_AT_EACH_END = 12, EVENTS_KEPT = 2 * EVENTS_AT_EACH_END };
enum { USUAL_ARRAY_SIZE = 450, OF_EACH_STACK = 8 };

struct chosen {
    uint64_t id;
    bool is_late; /* chosen at its creation, perhaps after another thread's events on it */
    struct event birth;
    uint64_t label, event_count;
    struct event events[EVENTS_KEPT + 1]; /* the earliest and the latest, in order */
    UT_hash_handle hh;
};

struct choice {
    const struct trace *trace;
    struct chosen *arrays;
    size_t most;
    uint8_t *of_stack; /* how many were chosen at their creation there */
    uint32_t thread;
    bool has_threads;
    struct candidate {
        uint64_t id, bytes;
    } *live;
    size_t live_count;
};

static struct chosen *find(const struct choice *choice, uint64_t id) {
    struct chosen *array;
    HASH_FIND(hh, choice->arrays, &id, sizeof id, array);
    return array;
}

static struct chosen *choose(struct choice *choice, uint64_t id) {
    if (!id || HASH_COUNT(choice->arrays) >= choice->most || find(choice, id))
        return NULL;
    struct chosen *array = checked(calloc(1, sizeof *array));
    array->id = id;
    HASH_ADD(hh, choice->arrays, id, sizeof id, array);
    return array;
}

static void choose_listed(struct choice *choice, const json_t *list) {
    size_t index;
    json_t *item;
    json_array_foreach (list, index, item) {
        const json_t *pid = json_array_get(json_object_get(item, "pids"), 0);
        if (pid && json_integer_value(pid) != choice->trace->header.pid)
            continue;
        choose(choice, count_at(item, "array"));
        choose_listed(choice, json_object_get(item, "largest"));
    }
}

static int compare_candidates(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

/* Live arrays get half of the room, so that a large leak leaves some for the rest. */
static void keep_largest_live(struct choice *choice) {
    qsort(choice->live, choice->live_count, sizeof *choice->live, compare_candidates);
    if (choice->live_count > choice->most / 2)
        choice->live_count = choice->most / 2;
}

static void note_record(const struct record *record, void *context) {
    struct choice *choice = context;
    if (!(record->state & STATE_LIVE))
        return;
    choice->live[choice->live_count++] =
        (struct candidate){record->entry.array.id, record->entry.bytes};
    if (choice->live_count == choice->most)
        keep_largest_live(choice);
}

static void choose_live(struct choice *choice) {
    choice->live = checked(calloc(choice->most, sizeof *choice->live));
    trace_visit_records(choice->trace, note_record, choice);
    keep_largest_live(choice);
    for (size_t i = 0; i < choice->live_count; i++)
        choose(choice, choice->live[i].id);
    free(choice->live);
}

/* The last quarter of the room is for stacks that have had few, such as those late in the run. */
static struct chosen *choose_newborn(struct choice *choice, const struct event *event) {
    uint8_t *taken =
        &choice->of_stack[event->stack < choice->trace->entry_count ? event->stack : 0];
    if (*taken == OF_EACH_STACK && HASH_COUNT(choice->arrays) >= choice->most / 4 * 3)
        return NULL;
    struct chosen *array = choose(choice, event->arguments[0]);
    if (array) {
        array->is_late = true;
        *taken += *taken < OF_EACH_STACK;
    }
    return array;
}

static size_t events_kept(const struct chosen *array) {
    return array->event_count < EVENTS_KEPT ? array->event_count : EVENTS_KEPT;
}

static void add_event(struct chosen *array, const struct event *event) {
    size_t at = events_kept(array);
    for (; at && array->events[at - 1].ticks > event->ticks; at--)
        array->events[at] = array->events[at - 1];
    array->events[at] = *event;
    struct event *middle = &array->events[EVENTS_AT_EACH_END];
    if (array->event_count++ >= EVENTS_KEPT)
        memmove(middle, middle + 1, EVENTS_AT_EACH_END * sizeof *middle);
}

static void note_event(const struct event *event, void *context) {
    struct choice *choice = context;
    if (!event_names_array(event->kind))
        return;
    choice->has_threads |= choice->thread && choice->thread != event->thread;
    choice->thread = event->thread;
    struct chosen *base = event->kind == EVENT_VIEW ? find(choice, event->arguments[2]) : NULL;
    if (base)
        add_event(base, event);
    bool is_birth = event->kind <= EVENT_VIEW;
    struct chosen *array = find(choice, event->arguments[0]);
    if (!array && is_birth)
        array = choose_newborn(choice, event);
    if (!array)
        return;
    add_event(array, event);
    if (is_birth)
        array->birth = *event;
    if (event->kind == EVENT_LABEL)
        array->label = event->arguments[1];
}

/* What follows "input array 17", so that many events share it. */
static json_t *details_of(const struct trace *trace, const struct event *event) {
    struct phrase phrase;
    describe_event(phrase_begin(&phrase), &trace->glossary, event->kind, event->arguments);
    json_t *whole = phrase_end(&phrase);
    const char *text = json_string_value(whole);
    const char *rest = text ? text + strlen(event_name(event->kind)) + strlen(" array ") : "";
    rest += strspn(rest, "0123456789");
    json_t *details = json_string(rest + strspn(rest, ", "));
    json_decref(whole);
    return details;
}

struct writer {
    const struct analysis *analysis;
    struct tables *tables;
    json_t **stacks; /* the page's number for each of the trace's */
};

static json_t *stack_number(const struct writer *writer, uint32_t stack) {
    const struct trace *trace = writer->analysis->trace;
    json_t **number = &writer->stacks[stack < trace->entry_count ? stack : 0];
    if (!*number)
        *number = tables_stack(writer->tables,
                               symbols_stack(writer->analysis->symbols, trace, stack, false));
    return json_incref(*number);
}

static json_t *name_number(const struct writer *writer, uint64_t name) {
    return tables_text(writer->tables,
                       json_text(trace_entry(writer->analysis->trace, name, ENTRY_NAME)));
}

/* A list, for its size's sake; page/arrays.js names the items. */
static json_t *event_row(const struct writer *writer, const struct event *event, uint64_t id) {
    const struct trace *trace = writer->analysis->trace;
    return json_pack(
        "[o o f I I o o o*]", tables_text(writer->tables, json_string(event_name(event->kind))),
        tables_text(writer->tables, details_of(trace, event)), trace_seconds(trace, event->ticks),
        (json_int_t)event->step, (json_int_t)event->thread, name_number(writer, event->scope),
        stack_number(writer, event->stack),
        event->arguments[0] == id ? NULL : json_count(event->arguments[0]));
}

/* The record still tells of an array whose first events were dropped, or never recorded. */
static json_t *array_item(const struct writer *writer, const struct chosen *array, bool whole) {
    const struct trace *trace = writer->analysis->trace;
    const struct event *birth = &array->birth;
    struct record record;
    bool recorded =
        trace_record(trace, id_slot(array->id), &record) && record.entry.array.id == array->id;
    if (!recorded && !array->event_count)
        return NULL;
    if (!recorded)
        record = (struct record){
            .entry = {.layout = (uint32_t)birth->arguments[1],
                      .flags = birth->kind == EVENT_VIEW ? RECORD_VIEW : birth->arguments[3]},
            .created = birth->stack,
            .label = (uint32_t)array->label,
            .op = (uint32_t)birth->arguments[4]};
    json_t *events = json_array();
    for (size_t i = 0; i < events_kept(array); i++)
        json_array_append_new(events, event_row(writer, &array->events[i], array->id));
    json_t *item =
        json_pack("{so so so so so}", "array", json_count(array->id), "op",
                  name_number(writer, record.op), "created", stack_number(writer, record.created),
                  "event_count", json_count(array->event_count), "events", events);
    set_type_fields(item, trace, record.entry.layout, record.label);
    const struct layout *layout = trace_entry(trace, record.entry.layout, ENTRY_LAYOUT);
    set_field(item, "bytes", layout ? json_count(layout_bytes(layout)) : NULL);
    set_field(item, "live", record.state & STATE_LIVE ? json_true() : NULL);
    set_field(item, "view", record.entry.flags & RECORD_VIEW ? json_true() : NULL);
    set_field(item, "partial", whole && birth->kind ? NULL : json_true());
    return item;
}

void html_add_arrays(const struct analysis *analysis, const json_t *findings, struct tables *tables,
                     size_t room) {
    struct trace *trace = analysis->trace;
    struct choice choice = {.trace = trace,
                            .most = room / USUAL_ARRAY_SIZE + 1,
                            .of_stack = checked(calloc(trace->entry_count, 1))};
    choose_listed(&choice, findings);
    choose_listed(&choice, json_object_get(json_object_get(analysis->process, "peak"), "idle"));
    choose_live(&choice);
    trace_visit_events(trace, note_event, &choice);

    struct writer writer = {analysis, tables,
                            checked(calloc(trace->entry_count, sizeof(json_t *)))};
    json_t *list = json_array();
    size_t end = tables->size + room;
    struct chosen *array = choice.arrays;
    HASH_CLEAR(hh, choice.arrays);
    for (struct chosen *next; array; array = next) {
        next = array->hh.next;
        bool whole = !trace->damaged && !(choice.has_threads && array->is_late) &&
                     !(choice.has_threads && trace->header.events_dropped);
        json_t *item = tables->size < end ? array_item(&writer, array, whole) : NULL;
        if (item) {
            tables_count(tables, item);
            json_array_append_new(list, item);
        }
        free(array);
    }
    set_field(analysis->process, "arrays", list);
    for (size_t i = 0; i < trace->entry_count; i++)
        json_decref(writer.stacks[i]);
    free(writer.stacks);
    free(choice.of_stack);
}
