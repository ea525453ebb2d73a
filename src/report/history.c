/* One array's life, from the events. */
#include "report/phrase.h"
#include "report/report.h"
#include "report/terminal.h"

#include <inttypes.h>
#include <string.h>
#include <uthash.h>

enum { EVENTS_SHOWN_AT_EACH_END = 20 };

struct search {
    uint64_t id;
    struct view {
        uint64_t id;
        UT_hash_handle hh;
    } *views; /* the live ones that come from it */
    struct kept_event *found;
    size_t count;
};

/* A view that another thread uses before its making is read is left out. */
static bool is_of_the_family(struct search *search, const struct event *event) {
    uint64_t id =
        event->arguments[event->kind == EVENT_VIEW && event->arguments[0] != search->id ? 2 : 0];
    struct view *view;
    HASH_FIND(hh, search->views, &id, sizeof id, view);
    if (view && event->kind == EVENT_FREE) {
        HASH_DEL(search->views, view);
        free(view);
        return true;
    }
    bool is_member = view || id == search->id;
    if (is_member && id != event->arguments[0]) {
        view = checked(malloc(sizeof *view));
        view->id = event->arguments[0];
        HASH_ADD(hh, search->views, id, sizeof id, view);
    }
    return is_member;
}

static void collect(const struct event *event, void *context) {
    struct search *search = context;
    if (!event_names_array(event->kind) || !is_of_the_family(search, event))
        return;
    search->found = grow(search->found, search->count, sizeof *search->found);
    search->found[search->count] = (struct kept_event){*event, search->count};
    search->count++;
}

/* `stacks` holds each stack once, by number, however many events have it. */
static json_t *item_for(const struct trace *trace, struct symbols *symbols, json_t *stacks,
                        const struct event *event) {
    char key[16];
    snprintf(key, sizeof key, "%" PRIu32, event->stack);
    if (!json_object_get(stacks, key))
        set_field(stacks, key, symbols_stack(symbols, trace, event->stack, false));
    struct phrase message;
    describe_event(phrase_begin(&message), &trace->glossary, event->kind, event->arguments);
    return json_pack("{ss so so sf sI sI so* sO}", "event", event_name(event->kind), "array",
                     json_count(event->arguments[0]), "message", phrase_end(&message), "seconds",
                     trace_seconds(trace, event->ticks), "thread", (json_int_t)event->thread,
                     "step", (json_int_t)event->step, "scope",
                     json_text(trace_entry(trace, event->scope, ENTRY_NAME)), "stack",
                     json_object_get(stacks, key));
}

/* A live array's creation is still known from its record when its events are not. */
static void add_creation(struct search *search, const struct record *record) {
    struct event event = {.kind = EVENT_CREATE,
                          .thread = record->thread,
                          .step = record->step,
                          .scope = record->scope,
                          .stack = record->created,
                          .arguments = {search->id, record->entry.layout, record->entry.bytes,
                                        record->entry.flags, record->op}};
    collect(&event, search);
}

json_t *history_build(struct trace *trace, uint64_t id, const struct filter *filter) {
    struct search search = {.id = id};
    trace_visit_events(trace, collect, &search);
    struct view *view = search.views;
    HASH_CLEAR(hh, search.views);
    for (struct view *next; view; view = next) {
        next = view->hh.next;
        free(view);
    }
    struct record record;
    bool recorded = trace_record(trace, id_slot(id), &record) && record.entry.array.id == id;
    uint64_t layout = recorded ? record.entry.layout : 0, label = recorded ? record.label : 0;
    bool whole = false;
    for (size_t i = 0; i < search.count; i++) {
        const struct event *event = &search.found[i].event;
        bool is_birth = event->arguments[0] == id && event->kind <= EVENT_VIEW;
        whole |= is_birth;
        layout = is_birth ? event->arguments[1] : layout;
        label =
            event->kind == EVENT_LABEL && event->arguments[0] == id ? event->arguments[1] : label;
    }
    if (!whole && recorded)
        add_creation(&search, &record);
    if (!search.found)
        return NULL;
    qsort(search.found, search.count, sizeof *search.found, compare_kept_events);

    json_t *history =
        json_pack("{si sI so sb sb}", "version", 1, "pid", (json_int_t)trace->header.pid, "array",
                  json_count(id), "live", recorded && record.state & STATE_LIVE, "whole",
                  whole && !trace->damaged && !trace->header.events_dropped);
    set_type_fields(history, trace, layout, label);
    struct symbols *symbols = symbols_open();
    json_t *events = json_array(), *stacks = json_object();
    for (size_t i = 0; i < search.count; i++)
        if (filter_admits_event(filter, trace, &search.found[i].event))
            json_array_append_new(events, item_for(trace, symbols, stacks, &search.found[i].event));
    set_field(history, "events", events);
    set_field(history, "origin", lineage_build(trace, symbols, id));
    json_decref(stacks);
    symbols_close(symbols);
    free(search.found);
    return history;
}

static void print_event(const struct terminal *terminal, const json_t *event, bool with_thread) {
    FILE *out = terminal->out;
    bool is_mutation = strcmp(text_at(event, "event"), event_name(EVENT_MUTATION)) == 0;
    fprintf(out, "%10.6f s  %s%s%s  %s(step %" PRIu64,
            json_real_value(json_object_get(event, "seconds")),
            is_mutation ? terminal->red : terminal->bold, text_at(event, "message"),
            terminal->plain, terminal->dim, count_at(event, "step"));
    if (text_at(event, "scope")) {
        fputs(", ", out);
        describe_text(out, text_at(event, "scope"));
    }
    if (with_thread)
        fprintf(out, ", thread %" PRIu64, count_at(event, "thread"));
    fprintf(out, ")%s\n", terminal->plain);
    const json_t *frames = json_object_get(event, "stack");
    size_t index, telling = telling_frame(frames);
    json_t *frame;
    json_array_foreach (frames, index, frame) {
        if (index != telling && !terminal->everything)
            continue;
        fprintf(out, "%16s", "");
        print_frame(terminal, frame, 0);
        fputc('\n', out);
    }
}

void history_print(FILE *out, const json_t *history, bool everything) {
    struct terminal terminal;
    terminal_open(&terminal, out, everything);
    fprintf(out, "%sarray %" PRIu64, terminal.bold, count_at(history, "array"));
    print_type(out, history);
    fprintf(out, "%s in pid %" PRIu64 ", %s\n", terminal.plain, count_at(history, "pid"),
            json_is_true(json_object_get(history, "live")) ? "never freed" : "freed");
    if (!json_is_true(json_object_get(history, "whole")))
        fprintf(out,
                "%snote:%s events may be missing: the level was under trace, the oldest were "
                "dropped, the array was inherited, or the file is damaged\n",
                terminal.yellow, terminal.plain);
    fputc('\n', out);

    const json_t *origin = json_object_get(history, "origin");
    if (json_object_get(origin, "inputs") || json_object_get(origin, "base")) {
        lineage_print(&terminal, origin, 0);
        fputc('\n', out);
    }
    const json_t *events = json_object_get(history, "events");
    size_t index, count = json_array_size(events), shown = EVENTS_SHOWN_AT_EACH_END;
    json_t *event;
    bool with_thread = everything;
    json_array_foreach (events, index, event)
        with_thread |= count_at(event, "thread") != count_at(json_array_get(events, 0), "thread");
    json_array_foreach (events, index, event) {
        if (everything || index < shown || index + shown >= count)
            print_event(&terminal, event, with_thread);
        else if (index == shown)
            fprintf(out, "%14s... %zu more; --all shows them\n", "", count - 2 * shown);
    }
    terminal_close(&terminal);
}
