/* What was live at a process's peak, and what had sat unused longest by then. */
#include "report/phrase.h"
#include "report/report.h"
#include "report/samples.h"

enum { MOST_SITES = 1000 };

/* One of the largest arrays, or a view of one. */
struct followed {
    uint64_t id;
    struct last_use {
        uint64_t ticks;
        uint32_t step, stack;
    } *use;
    UT_hash_handle hh;
};

struct following {
    struct followed *arrays;
    uint64_t until;
};

static void follow(struct following *following, uint64_t id, struct last_use *use) {
    struct followed *array;
    HASH_FIND(hh, following->arrays, &id, sizeof id, array);
    if (array)
        return;
    array = checked(malloc(sizeof *array));
    *array = (struct followed){.id = id, .use = use};
    HASH_ADD(hh, following->arrays, id, sizeof id, array);
}

static void note_use(const struct event *event, void *context) {
    struct following *following = context;
    if (!event_names_array(event->kind) || event->ticks > following->until ||
        event->kind == EVENT_LABEL)
        return;
    struct followed *array;
    HASH_FIND(hh, following->arrays, &event->arguments[event->kind == EVENT_VIEW ? 2 : 0],
              sizeof array->id, array);
    if (array && event->kind == EVENT_VIEW) {
        follow(following, event->arguments[0], array->use);
    } else if (array && event->kind == EVENT_FREE) {
        HASH_DEL(following->arrays, array);
        free(array);
    } else if (array && event->ticks >= array->use->ticks) {
        *array->use = (struct last_use){event->ticks, event->step, event->stack};
    }
}

static json_t *idle_arrays(const struct analysis *analysis, const struct sample *sample) {
    struct trace *trace = analysis->trace;
    json_t *list = largest_arrays(analysis, sample->largest), *item;
    struct last_use *uses = checked(calloc(json_array_size(list) + 1, sizeof *uses));
    struct following following = {.until = sample->ticks};
    size_t index;
    json_array_foreach (list, index, item)
        follow(&following, count_at(item, "array"), &uses[index]);
    trace_visit_events(trace, note_use, &following);
    json_array_foreach (list, index, item) {
        double then = trace_seconds(trace, uses[index].ticks);
        set_field(item, "idle_seconds", json_real(trace_seconds(trace, sample->ticks) - then));
        if (!uses[index].ticks)
            continue;
        set_field(item, "last_step", json_count(uses[index].step));
        set_field(item, "last_use",
                  symbols_stack(analysis->symbols, trace, uses[index].stack, false));
    }
    struct followed *array = following.arrays;
    HASH_CLEAR(hh, following.arrays);
    for (struct followed *next; array; array = next) {
        next = array->hh.next;
        free(array);
    }
    free(uses);
    return largest_first(list, "idle_seconds");
}

/* Takes over `identity`, which the item starts as. */
static void add_to_group(json_t *group, json_t *identity, const struct site_total *total) {
    char *key = checked(json_dumps(identity, JSON_COMPACT));
    json_t *item = json_object_get(group, key);
    if (!item)
        json_object_set_nocheck(group, key, item = identity);
    set_field(item, "count", json_count(count_at(item, "count") + total->count));
    set_field(item, "bytes", json_count(count_at(item, "bytes") + total->bytes));
    json_decref(identity);
    free(key);
}

static int compare_bytes(const struct counted_site *a, const struct counted_site *b) {
    return (a->total.bytes < b->total.bytes) - (a->total.bytes > b->total.bytes);
}

static void describe_peak(const struct moment *moment, void *context) {
    static const char *const places[] = {"device", "host", "device", "host and device"};
    const struct analysis *analysis = context;
    const struct trace *trace = analysis->trace;
    const struct sample *sample = moment->sample;
    json_t *sites = json_object(), *scopes = json_object(), *devices = json_object();
    HASH_SORT(((struct census *)moment->sites)->sites, compare_bytes);
    for (const struct counted_site *at = moment->sites->sites; at; at = at->hh.next) {
        const struct live_site *site = &at->total.site;
        if (site->places & PLACE_PINNED || !filter_admits_site(analysis->filter, trace, site))
            continue;
        if (json_object_size(sites) < MOST_SITES)
            add_to_group(sites,
                         json_pack("{so* so}", "op",
                                   json_text(trace_entry(trace, site->op, ENTRY_NAME)), "created",
                                   symbols_stack(analysis->symbols, trace, site->created, false)),
                         &at->total);
        add_to_group(
            scopes,
            json_pack("{so*}", "scope", json_text(trace_entry(trace, site->scope, ENTRY_NAME))),
            &at->total);
        add_to_group(devices, json_pack("{ss}", "device", places[site->places % 4]), &at->total);
    }
    json_t *peak = json_pack("{so so so sf so so so}", "bytes", json_count(sample->bytes), "arrays",
                             json_count(sample->arrays), "step", json_count(sample->step),
                             "seconds", trace_seconds(trace, sample->ticks), "sites",
                             largest_first(values_of(sites), "bytes"), "scopes",
                             largest_first(values_of(scopes), "bytes"), "devices",
                             largest_first(values_of(devices), "bytes"));
    if (sample->resident)
        set_field(peak, "resident_bytes", json_count(sample->resident));
    if (sample->largest && trace->header.level >= LEVEL_TRACE)
        set_field(peak, "idle", idle_arrays(analysis, sample));
    set_field(analysis->process, "peak", peak);
}

void analyse_peak(const struct analysis *analysis) {
    samples_visit_one(analysis->trace, samples_find_peak(analysis->trace, analysis->filter),
                      describe_peak, (void *)analysis);
}
