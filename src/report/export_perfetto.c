/* The JSON of Chrome's Trace Event Format, which Perfetto opens. One event is written at a time. */
#include "report/export.h"
#include "report/export_marks.h"
#include "report/export_replay.h"
#include "report/phrase.h"
#include "report/terminal.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Above any that Linux gives. */
enum { FIRST_SPARE_PID = 1 << 22 };

/* A thread's ops in progress. A slice is written at its end, so an end alone gives none. */
struct lane {
    uint64_t thread;
    struct call {
        struct event begin;
        json_t *args;
    } *calls;
    size_t depth;
    UT_hash_handle hh;
};

struct timeline {
    const struct export_job *job;
    FILE *out;
    const char *separator;

    /* Of the process that is being written. */
    struct trace *trace;
    uint32_t pid;
    double start; /* in seconds, on the axis that all processes share */
    uint64_t last_ticks, shown_bytes;
    json_t **places; /* by stack */
    struct lane *lanes;
    struct marks marks;
};

static uint64_t nanoseconds(const struct timeline *timeline, uint64_t ticks) {
    return (uint64_t)fmin((timeline->start + trace_seconds(timeline->trace, ticks)) * 1e9, 1e18);
}

static void print_time(FILE *out, const char *key, uint64_t time) {
    fprintf(out, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, time / 1000, time % 1000);
}

/* `fields` is JSON text. Thread 0 stands for the process. */
static void begin_event(struct timeline *timeline, const char *fields, uint64_t thread,
                        uint64_t ticks) {
    fprintf(timeline->out, "%s{%s,\"pid\":%" PRIu32, timeline->separator, fields, timeline->pid);
    if (thread)
        fprintf(timeline->out, ",\"tid\":%" PRIu64, thread);
    print_time(timeline->out, "ts", nanoseconds(timeline, ticks));
    timeline->separator = ",\n";
}

/* Takes over `name` and `args`. */
static void end_event(const struct timeline *timeline, json_t *name, json_t *args) {
    json_t *rest = json_pack("{so so}", "name", name ? name : json_string("?"), "args", args);
    fputc(',', timeline->out);
    json_dumpf(rest, timeline->out, JSON_COMPACT | JSON_EMBED);
    fputc('}', timeline->out);
    json_decref(rest);
}

static json_t *name_at(const struct timeline *timeline, uint64_t number) {
    return json_text(trace_entry(timeline->trace, number, ENTRY_NAME));
}

static json_t *describe_place(const json_t *frames) {
    struct phrase place;
    struct terminal plain = {.out = phrase_begin(&place), .dim = "", .cyan = "", .plain = ""};
    print_frame(&plain, json_array_get(frames, telling_frame(frames)), 0);
    return phrase_end(&place);
}

static json_t *args_of(struct timeline *timeline, const struct event *event) {
    json_t *args = json_pack("{sI so*}", "step", (json_int_t)event->step, "scope",
                             name_at(timeline, event->scope));
    if (!trace_entry(timeline->trace, event->stack, ENTRY_STACK))
        return args;
    json_t **place = &timeline->places[event->stack];
    if (!*place) {
        json_t *frames =
            symbols_stack(timeline->job->symbols, timeline->trace, event->stack, false);
        *place = describe_place(frames);
        json_decref(frames);
    }
    json_object_set(args, "at", *place);
    return args;
}

/* 17 f32[3, 4] "label" */
static json_t *describe_array(const struct replay *replay, uint64_t id) {
    const struct life *life = replay_find(replay, id);
    struct phrase text;
    fprintf(phrase_begin(&text), "%" PRIu64, id);
    if (life)
        describe_type(text.out, &replay->trace->glossary, life->layout, life->label);
    return phrase_end(&text);
}

static struct lane *lane_of(struct timeline *timeline, uint64_t thread) {
    struct lane *lane;
    HASH_FIND(hh, timeline->lanes, &thread, sizeof thread, lane);
    if (!lane) {
        lane = checked(calloc(1, sizeof *lane));
        lane->thread = thread;
        HASH_ADD(hh, timeline->lanes, thread, sizeof thread, lane);
    }
    return lane;
}

static void write_slice(struct timeline *timeline, const struct call *call, uint64_t end) {
    uint64_t from = nanoseconds(timeline, call->begin.ticks), to = nanoseconds(timeline, end);
    begin_event(timeline, "\"ph\":\"X\",\"cat\":\"op\"", call->begin.thread, call->begin.ticks);
    print_time(timeline->out, "dur", to > from ? to - from : 0);
    end_event(timeline, name_at(timeline, event_op(&call->begin)), call->args);
}

static void follow_op(const struct replay *replay, const struct event *event) {
    struct timeline *timeline = replay->context;
    struct lane *lane = lane_of(timeline, event->thread);
    if (event->kind == EVENT_OP_BEGIN) {
        lane->calls = grow(lane->calls, lane->depth, sizeof *lane->calls);
        lane->calls[lane->depth++] = (struct call){*event, args_of(timeline, event)};
        return;
    }
    struct call *call = lane->depth ? &lane->calls[lane->depth - 1] : NULL;
    if (!call || event_op(&call->begin) != event_op(event) || call->begin.stack != event->stack)
        return;
    if (event->kind == EVENT_OP_END) {
        set_field(call->args, "bytes",
                  event->arguments[1] ? json_count(event->arguments[1]) : NULL);
        write_slice(timeline, call, event->ticks);
        lane->depth--;
        return;
    }
    const char *key = event->kind == EVENT_INPUT ? "inputs" : "outputs";
    if (!json_object_get(call->args, key))
        set_field(call->args, key, json_array());
    json_array_append_new(json_object_get(call->args, key),
                          describe_array(replay, event->arguments[0]));
}

static void write_instant(const struct replay *replay, const struct event *event,
                          const char *fields) {
    struct timeline *timeline = replay->context;
    json_t *args = args_of(timeline, event);
    if (event_names_array(event->kind))
        set_field(args, "array", describe_array(replay, event->arguments[0]));
    if (event->kind == EVENT_UPLOAD || event->kind == EVENT_DOWNLOAD)
        set_field(args, "bytes", json_count(event->arguments[1]));
    set_field(args, "op", name_at(timeline, event_op(event)));
    begin_event(timeline, fields, event->thread, event->ticks);
    end_event(timeline, json_string(event_name(event->kind)), args);
}

static void write_counter(struct timeline *timeline, uint64_t ticks, uint64_t bytes) {
    begin_event(timeline, "\"ph\":\"C\",\"name\":\"live\"", 0, ticks);
    fprintf(timeline->out, ",\"args\":{\"bytes\":%" PRIu64 "}}", bytes);
    timeline->shown_bytes = bytes;
}

static void write_event(const struct replay *replay, const struct event *event) {
    struct timeline *timeline = replay->context;
    timeline->last_ticks = event->ticks;
    marks_follow(&timeline->marks, event);
    if (replay->live_bytes != timeline->shown_bytes)
        write_counter(timeline, event->ticks, replay->live_bytes);
    switch (event->kind) {
    case EVENT_OP_BEGIN:
    case EVENT_INPUT:
    case EVENT_OUTPUT:
    case EVENT_OP_END:
        follow_op(replay, event);
        break;
    case EVENT_UPLOAD:
    case EVENT_DOWNLOAD:
        write_instant(replay, event, "\"ph\":\"i\",\"s\":\"t\",\"cat\":\"transfer\"");
        break;
    case EVENT_MUTATION:
        write_instant(replay, event, "\"ph\":\"i\",\"s\":\"t\",\"cat\":\"mutation\"");
        break;
    case EVENT_STEP:
        write_instant(replay, event, "\"ph\":\"i\",\"s\":\"p\",\"cat\":\"step\"");
        break;
    default:
        break;
    }
}

/* Such an op ran to the last event, unless it is only its end that was lost. */
static void write_unfinished_ops(struct timeline *timeline) {
    struct lane *lane = timeline->lanes;
    HASH_CLEAR(hh, timeline->lanes);
    for (struct lane *next; lane; lane = next) {
        next = lane->hh.next;
        for (size_t i = 0; i < lane->depth; i++) {
            const struct call *call = &lane->calls[i];
            set_field(call->args, "unfinished", json_true());
            write_slice(timeline, call,
                        timeline->trace->damaged ? call->begin.ticks : timeline->last_ticks);
        }
        free(lane->calls);
        free(lane);
    }
}

static void write_finding(struct timeline *timeline, const struct mark *mark) {
    static const char *const fits[] = {"end", "step", "array", "op", "mutation"};
    json_t *args = json_copy(mark->finding), *frames;
    const char *title;
    json_object_foreach (json_object_get(mark->finding, "stacks"), title, frames)
        set_field(args, title, describe_place(frames));
    json_object_del(args, "stacks");
    json_object_del(args, "largest");
    set_field(args, "placed_by", json_string(fits[mark->fit]));
    if (mark->fit == FIT_NONE)
        begin_event(timeline, "\"ph\":\"i\",\"s\":\"p\",\"cat\":\"finding\"", 0,
                    timeline->last_ticks);
    else
        begin_event(timeline, "\"ph\":\"i\",\"s\":\"t\",\"cat\":\"finding\"",
                    count_at(mark->finding, "thread"), mark->ticks);
    end_event(timeline, json_incref(json_object_get(args, "kind")), args);
}

static void write_process_name(struct timeline *timeline, const json_t *process) {
    struct phrase name;
    FILE *out = phrase_begin(&name);
    describe_text(out, timeline->trace->header.command);
    if (json_is_integer(json_object_get(process, "rank")))
        fprintf(out, ", rank %" PRIu64, count_at(process, "rank"));
    if (text_at(process, "host")) {
        fputs(" on ", out);
        describe_text(out, text_at(process, "host"));
    }
    if (timeline->pid != timeline->trace->header.pid)
        fprintf(out, " (pid %" PRIu32 ")", timeline->trace->header.pid);
    begin_event(timeline, "\"ph\":\"M\"", 0, 0);
    end_event(timeline, json_string("process_name"), json_pack("{so}", "name", phrase_end(&name)));
}

static void write_process(struct timeline *timeline, const json_t *process) {
    struct trace *trace = timeline->trace;
    json_t *report = timeline->job->report;
    timeline->last_ticks = timeline->shown_bytes = 0;
    timeline->places = checked(calloc(trace->entry_count, sizeof(json_t *)));
    write_process_name(timeline, process);
    marks_open(&timeline->marks, report, trace);
    struct replay replay = {.trace = trace, .on_event = write_event, .context = timeline};
    replay_run(&replay, json_object_get(report, "notes"));
    if (!timeline->last_ticks)
        write_counter(timeline, 0, replay.live_bytes);
    write_unfinished_ops(timeline);
    for (size_t i = 0; i < timeline->marks.count; i++)
        write_finding(timeline, &timeline->marks.items[i]);
    marks_close(&timeline->marks);
    for (size_t i = 0; i < trace->entry_count; i++)
        json_decref(timeline->places[i]);
    free(timeline->places);
}

/* One machine's processes share the processor's counter. Where that disagrees with the calendar,
 * they ran on two machines, and whole seconds are all that there is. */
static double seconds_between(const struct trace_header *first, const struct trace_header *later) {
    double by_calendar = (double)later->start_seconds - (double)first->start_seconds;
    uint64_t rate = first->ticks_per_second;
    double by_counter =
        rate ? (double)(int64_t)(later->start_ticks - first->start_ticks) / (double)rate : INFINITY;
    return fabs(by_counter - by_calendar) < 2 ? by_counter : by_calendar;
}

/* An exec, a container or another machine may repeat a pid, and the viewer would join the two. */
static uint32_t unique_pid(const struct traces *traces, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (traces->items[i]->header.pid == traces->items[index]->header.pid)
            return FIRST_SPARE_PID + (uint32_t)index;
    return traces->items[index]->header.pid;
}

void export_perfetto(const struct export_job *job, FILE *out) {
    const struct traces *traces = job->traces;
    const struct trace_header *first = &traces->items[0]->header;
    double earliest = 0;
    for (size_t i = 0; i < traces->count; i++)
        earliest = fmin(earliest, seconds_between(first, &traces->items[i]->header));

    struct timeline timeline = {.job = job, .out = out, .separator = "\n"};
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
    for (size_t i = 0; i < traces->count && !ferror(out); i++) {
        timeline.trace = traces->items[i];
        timeline.pid = unique_pid(traces, i);
        timeline.start = seconds_between(first, &timeline.trace->header) - earliest;
        write_process(&timeline, json_array_get(json_object_get(job->report, "processes"), i));
    }
    /* As events, since viewers show little else. */
    size_t index;
    json_t *note;
    json_array_foreach (json_object_get(job->report, "notes"), index, note) {
        begin_event(&timeline, "\"ph\":\"i\",\"s\":\"g\",\"cat\":\"note\"", 0, 0);
        end_event(&timeline, json_string("note"), json_pack("{sO}", "message", note));
    }
    fputs("\n]}\n", out);
}
