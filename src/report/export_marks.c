#include "report/export_marks.h"

#include "report/phrase.h"

#include <string.h>
#include <uthash.h>

/* The marks that wait for one array's events in one step of one thread; with array 0, for any. */
struct watch {
    struct watched {
        uint64_t thread, step, array;
    } key;
    size_t *marks, count;
    UT_hash_handle hh;
};

static unsigned hash_of(struct watched key) {
    return (unsigned)((key.thread + (key.step << 16) + key.array) * 0x9E3779B97F4A7C15U >> 32);
}

static struct watch *find_watch(const struct marks *marks, struct watched key) {
    struct watch *watch;
    HASH_FIND_BYHASHVALUE(hh, marks->watches, &key, sizeof key, hash_of(key), watch);
    return watch;
}

static void add_watch(struct marks *marks, const json_t *finding, uint64_t array) {
    struct watched key = {count_at(finding, "thread"), count_at(finding, "step"), array};
    struct watch *watch = find_watch(marks, key);
    if (!watch) {
        watch = checked(calloc(1, sizeof *watch));
        watch->key = key;
        HASH_ADD_BYHASHVALUE(hh, marks->watches, key, sizeof key, hash_of(key), watch);
    }
    watch->marks = grow(watch->marks, watch->count, sizeof *watch->marks);
    watch->marks[watch->count++] = marks->count;
}

void marks_open(struct marks *marks, const json_t *report, const struct trace *trace) {
    *marks = (struct marks){.trace = trace};
    size_t index, place;
    json_t *finding, *pid;
    json_array_foreach (json_object_get(report, "findings"), index, finding) {
        json_array_foreach (json_object_get(finding, "pids"), place, pid) {
            if (json_integer_value(pid) != trace->header.pid)
                continue;
            /* A merged finding has the thread and the step of its first process only. */
            if (place == 0 && count_at(finding, "thread")) {
                add_watch(marks, finding, 0);
                add_watch(marks, finding, count_at(finding, "array"));
            }
            marks->items = grow(marks->items, marks->count, sizeof *marks->items);
            marks->items[marks->count++] = (struct mark){.finding = finding};
            break;
        }
    }
}

static enum fit fit_of_own_array(const struct marks *marks, const json_t *finding,
                                 const struct event *event) {
    const char *op = trace_entry(marks->trace, event_op(event), ENTRY_NAME);
    const char *wanted = text_at(finding, "op");
    if (event->kind == EVENT_MUTATION &&
        strcmp(text_at(finding, "kind"), kind_name(KIND_INPUT_MUTATED)) == 0 &&
        (!op || !wanted || strcmp(op, wanted) == 0))
        return FIT_MUTATION;
    /* An op that is refused a freed id never begins, so the events of that name are sound calls. */
    bool refused = json_object_get(json_object_get(finding, "stacks"), "freed");
    return !refused && event->kind != EVENT_CREATE && op && wanted && strcmp(op, wanted) == 0
               ? FIT_OP
               : FIT_ARRAY;
}

static void follow_watch(struct marks *marks, const struct event *event, uint64_t array) {
    const struct watch *watch =
        find_watch(marks, (struct watched){event->thread, event->step, array});
    for (size_t i = 0; watch && i < watch->count; i++) {
        struct mark *mark = &marks->items[watch->marks[i]];
        enum fit fit = array ? fit_of_own_array(marks, mark->finding, event) : FIT_STEP;
        /* A finding describes its first occurrence; a loose fit is the last thing seen before. */
        if (fit > mark->fit || (fit == mark->fit && fit < FIT_OP))
            *mark = (struct mark){mark->finding, fit, event->ticks};
    }
}

void marks_follow(struct marks *marks, const struct event *event) {
    follow_watch(marks, event, 0);
    if (event_names_array(event->kind))
        follow_watch(marks, event, event->arguments[0]);
}

void marks_close(struct marks *marks) {
    struct watch *watch = marks->watches;
    HASH_CLEAR(hh, marks->watches);
    for (struct watch *next; watch; watch = next) {
        next = watch->hh.next;
        free(watch->marks);
        free(watch);
    }
    free(marks->items);
}
