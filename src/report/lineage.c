/* The ops that made an array, and those that made their inputs. Each generation takes one pass
 * over the events. */
#include "report/phrase.h"
#include "report/report.h"
#include "report/terminal.h"

#include <inttypes.h>

enum { GENERATIONS = 5, MOST_IN_A_GENERATION = 16, MOST_INPUTS = 8 };

struct call_inputs {
    uint64_t ids[MOST_INPUTS], count;
};

/* The last op that wrote an array before it was used; or else the array's creation. */
struct wanted {
    json_t *item;
    uint64_t id, before;
    struct event birth, maker;
    uint64_t label;
    struct call_inputs inputs;
};

struct generation {
    struct wanted arrays[MOST_IN_A_GENERATION];
    int count;
    bool wants_first; /* op, not the last */
    /* The operands of one call are written together, though a block may end among them. */
    struct thread_inputs {
        uint32_t thread;
        struct call_inputs inputs;
    } threads[64];
};

static void note_event(const struct event *event, void *context) {
    struct generation *generation = context;
    struct thread_inputs *latest = &generation->threads[event->thread % 64];
    if (event->kind == EVENT_OP_BEGIN)
        *latest = (struct thread_inputs){.thread = event->thread};
    if (event->kind == EVENT_INPUT && latest->thread == event->thread &&
        latest->inputs.count < MOST_INPUTS)
        latest->inputs.ids[latest->inputs.count++] = event->arguments[0];
    for (int i = 0; event_names_array(event->kind) && i < generation->count; i++) {
        struct wanted *array = &generation->arrays[i];
        if (event->arguments[0] != array->id)
            continue;
        if (event->kind == EVENT_CREATE || event->kind == EVENT_VIEW)
            array->birth = *event;
        if (event->kind == EVENT_LABEL)
            array->label = event->arguments[1];
        bool is_better =
            !array->maker.kind || generation->wants_first == (event->ticks < array->maker.ticks);
        if (event->kind == EVENT_OUTPUT && event->ticks < array->before && is_better) {
            array->maker = *event;
            array->inputs =
                latest->thread == event->thread ? latest->inputs : (struct call_inputs){0};
        }
    }
}

static json_t *want(struct generation *generation, uint64_t id, uint64_t before) {
    json_t *item = json_pack("{so}", "array", json_count(id));
    if (generation && generation->count < MOST_IN_A_GENERATION)
        generation->arrays[generation->count++] =
            (struct wanted){.item = item, .id = id, .before = before};
    return item;
}

static void describe(const struct trace *trace, struct symbols *symbols, const struct wanted *array,
                     struct generation *next) {
    const struct event *event = array->maker.kind ? &array->maker : &array->birth;
    if (!event->kind)
        return;
    set_type_fields(array->item, trace, array->birth.arguments[1], array->label);
    set_field(array->item, "step", json_count(event->step));
    set_field(array->item, "stack", symbols_stack(symbols, trace, event->stack, false));
    if (event->kind == EVENT_VIEW)
        set_field(array->item, "base", want(next, event->arguments[2], array->before));
    if (event->kind != EVENT_OUTPUT)
        return;
    json_t *inputs = json_array();
    for (uint64_t i = 0; i < array->inputs.count; i++)
        json_array_append_new(inputs, want(next, array->inputs.ids[i], event->ticks));
    set_field(array->item, "op", json_text(trace_entry(trace, event->arguments[1], ENTRY_NAME)));
    set_field(array->item, "inputs", inputs);
}

json_t *lineage_build(struct trace *trace, struct symbols *symbols, uint64_t id) {
    struct generation *generations = checked(calloc(GENERATIONS, sizeof *generations));
    json_t *root = want(generations, id, UINT64_MAX);
    generations->wants_first = true;
    for (int depth = 0; depth < GENERATIONS && generations[depth].count; depth++) {
        trace_visit_events(trace, note_event, &generations[depth]);
        for (int i = 0; i < generations[depth].count; i++)
            describe(trace, symbols, &generations[depth].arrays[i],
                     depth + 1 < GENERATIONS ? &generations[depth + 1] : NULL);
    }
    free(generations);
    return root;
}

void lineage_print(const struct terminal *terminal, const json_t *item, int depth) {
    FILE *out = terminal->out;
    fprintf(out, "%*sarray %" PRIu64, 2 * depth + 2, "", count_at(item, "array"));
    print_type(out, item);
    if (text_at(item, "op")) {
        fprintf(out, " = %s", terminal->bold);
        describe_text(out, text_at(item, "op"));
        fputs(terminal->plain, out);
    }
    if (json_object_get(item, "stack")) {
        fputs(text_at(item, "op")             ? ", in "
              : json_object_get(item, "base") ? ", a view made in "
                                              : ", made in ",
              out);
        print_telling_frame(terminal, json_object_get(item, "stack"));
    }
    fputc('\n', out);
    size_t index;
    json_t *input;
    json_array_foreach (json_object_get(item, "inputs"), index, input)
        lineage_print(terminal, input, depth + 1);
    if (json_object_get(item, "base"))
        lineage_print(terminal, json_object_get(item, "base"), depth + 1);
}
