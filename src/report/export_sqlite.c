/* A SQLite database. docs/exports.md explains the tables. */
#include "formulas/text.h"
#include "report/export.h"
#include "report/export_replay.h"
#include "report/phrase.h"
#include "report/terminal.h"

#include <sqlite3.h>
#include <string.h>

/* The file takes the user's name only when it is whole, so it needs no journal. */
static const char schema[] =
    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA user_version = 1; BEGIN;"
    "CREATE TABLE processes (id INTEGER PRIMARY KEY, pid INTEGER, command TEXT, host TEXT,"
    " rank INTEGER, level TEXT, state TEXT, started INTEGER, steps INTEGER,"
    " arrays_created INTEGER, ops_run INTEGER, peak_bytes INTEGER, live_arrays INTEGER,"
    " live_bytes INTEGER, json TEXT);"
    "CREATE TABLE stacks (id INTEGER PRIMARY KEY, function TEXT, file TEXT, line INTEGER);"
    "CREATE TABLE frames (stack INTEGER REFERENCES stacks, depth INTEGER, function TEXT,"
    " file TEXT, line INTEGER, module TEXT, offset INTEGER, PRIMARY KEY (stack, depth));"
    "CREATE TABLE arrays (process INTEGER REFERENCES processes, id INTEGER, base INTEGER,"
    " dtype TEXT, shape TEXT, bytes INTEGER, label TEXT, op TEXT, wrapped INTEGER,"
    " constant INTEGER, inherited INTEGER, live INTEGER, thread INTEGER, step INTEGER, scope TEXT,"
    " created REAL, created_stack INTEGER REFERENCES stacks, freed REAL,"
    " freed_stack INTEGER REFERENCES stacks);"
    "CREATE TABLE events (id INTEGER PRIMARY KEY, process INTEGER REFERENCES processes,"
    " seconds REAL, thread INTEGER, step INTEGER, scope TEXT, event TEXT, array INTEGER, op TEXT,"
    " operand INTEGER, label TEXT, bytes INTEGER, live_bytes INTEGER,"
    " stack INTEGER REFERENCES stacks);"
    "CREATE TABLE findings (id INTEGER PRIMARY KEY, kind TEXT, severity TEXT, count INTEGER,"
    " message TEXT, op TEXT, array INTEGER, label TEXT, bytes INTEGER, thread INTEGER,"
    " step INTEGER, scope TEXT, pids TEXT, json TEXT);"
    "CREATE TABLE finding_stacks (finding INTEGER REFERENCES findings, role TEXT,"
    " stack INTEGER REFERENCES stacks, PRIMARY KEY (finding, role));"
    "CREATE TABLE notes (message TEXT);";

/* Made last, by sorting, which is quicker than keeping them up row by row. */
static const char indexes[] =
    "CREATE INDEX arrays_by_id ON arrays (id, process);"
    "CREATE INDEX arrays_by_stack ON arrays (created_stack);"
    "CREATE INDEX arrays_by_label ON arrays (label) WHERE label IS NOT NULL;"
    "CREATE INDEX events_by_array ON events (array, process) WHERE array IS NOT NULL;"
    "CREATE INDEX events_by_op ON events (op) WHERE op IS NOT NULL;"
    "CREATE INDEX events_by_step ON events (step, process);"
    "CREATE INDEX frames_by_function ON frames (function);"
    "COMMIT;";

enum table { PROCESSES, STACKS, FRAMES, ARRAYS, EVENTS, FINDINGS, FINDING_STACKS, NOTES, TABLES };

/* Named parameters are fields of a JSON object. The two long tables are bound by place. */
static const char *const inserts[TABLES] = {
    "INSERT INTO processes VALUES (:id, :pid, :command, :host, :rank, :level, :state, :started,"
    " :steps, :arrays_created, :ops_run, :peak_bytes, :live_arrays, :live_bytes, :json)",
    "INSERT INTO stacks VALUES (:id, :function, :file, :line)",
    "INSERT INTO frames VALUES (:stack, :depth, :function, :file, :line, :module, :offset)",
    "INSERT INTO arrays VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    "INSERT INTO findings VALUES (:id, :kind, :severity, :count, :message, :op, :array, :label,"
    " :bytes, :thread, :step, :scope, :pids, :json)",
    "INSERT INTO finding_stacks VALUES (:finding, :role, :stack)",
    "INSERT INTO notes VALUES (:message)"};

struct database {
    const struct export_job *job;
    sqlite3 *handle;
    sqlite3_stmt *inserts[TABLES];
    bool failed;
    json_t *stack_ids; /* by the text of their frames, so that equal stacks are one row */

    /* Of the process that is being written. */
    struct trace *trace;
    uint64_t process;
    struct converted {
        json_t *text;   /* a name, or a layout's shape */
        uint64_t stack; /* the row's id */
    } *entries;
};

static void expect(struct database *database, int status, int wanted) {
    if (status == wanted || database->failed)
        return;
    error(0, 0, "SQLite: %s", sqlite3_errmsg(database->handle));
    database->failed = true;
}

/* A row is filled from left to right. What is not known stays NULL. */
struct row {
    sqlite3_stmt *insert;
    int column;
};

static void put_count(struct row *row, bool known, uint64_t count) {
    row->column++;
    if (known)
        sqlite3_bind_int64(row->insert, row->column, (sqlite3_int64)count);
}

/* The text must last until the row is inserted. */
static void put_text(struct row *row, const char *text) {
    sqlite3_bind_text(row->insert, ++row->column, text, -1, SQLITE_STATIC);
}

static void put_seconds(struct row *row, const struct trace *trace, uint64_t ticks) {
    row->column++;
    if (ticks)
        sqlite3_bind_double(row->insert, row->column, trace_seconds(trace, ticks));
}

static void insert_row(struct database *database, const struct row *row) {
    if (!database->failed)
        expect(database, sqlite3_step(row->insert), SQLITE_DONE);
    sqlite3_reset(row->insert);
    sqlite3_clear_bindings(row->insert);
}

/* Each column is a field of `own`, which this takes over, or else of `object`. */
static void insert_object(struct database *database, enum table table, json_t *own,
                          const json_t *object) {
    struct row row = {database->inserts[table], 0};
    while (row.column < sqlite3_bind_parameter_count(row.insert)) {
        const char *key = sqlite3_bind_parameter_name(row.insert, row.column + 1) + 1;
        const json_t *value = json_object_get(json_object_get(own, key) ? own : object, key);
        if (json_is_array(value) || json_is_object(value))
            sqlite3_bind_text(row.insert, ++row.column, json_dumps(value, JSON_COMPACT), -1, free);
        else if (json_is_string(value))
            put_text(&row, json_string_value(value));
        else
            put_count(&row, json_is_integer(value), (uint64_t)json_integer_value(value));
    }
    insert_row(database, &row);
    json_decref(own);
}

static uint64_t stack_id(struct database *database, const json_t *frames) {
    char *key = checked(json_dumps(frames, JSON_COMPACT));
    uint64_t id = count_at(database->stack_ids, key);
    if (!id) {
        id = json_object_size(database->stack_ids) + 1;
        set_field(database->stack_ids, key, json_count(id));
        insert_object(database, STACKS, json_pack("{so}", "id", json_count(id)),
                      json_array_get(frames, telling_frame(frames)));
        for (size_t depth = 0; depth < json_array_size(frames); depth++)
            insert_object(database, FRAMES,
                          json_pack("{so so}", "stack", json_count(id), "depth", json_count(depth)),
                          json_array_get(frames, depth));
    }
    free(key);
    return id;
}

static void put_stack(struct database *database, struct row *row, uint64_t number) {
    bool known = trace_entry(database->trace, number, ENTRY_STACK);
    if (known && !database->entries[number].stack) {
        json_t *frames = symbols_stack(database->job->symbols, database->trace, number, false);
        database->entries[number].stack = stack_id(database, frames);
        json_decref(frames);
    }
    put_count(row, known, known ? database->entries[number].stack : 0);
}

static void put_name(struct database *database, struct row *row, uint64_t number) {
    const char *name = trace_entry(database->trace, number, ENTRY_NAME);
    if (name && !database->entries[number].text)
        database->entries[number].text = json_text(name);
    put_text(row, name ? json_string_value(database->entries[number].text) : NULL);
}

static void put_dtype_and_shape(struct database *database, struct row *row, uint64_t number) {
    const struct layout *layout = trace_entry(database->trace, number, ENTRY_LAYOUT);
    if (layout && !database->entries[number].text)
        database->entries[number].text = json_string(SHAPE_TEXT((int)layout->rank, layout->sizes));
    put_text(row, layout ? dtype_name((ftr_dtype)layout->dtype) : NULL);
    put_text(row, layout ? json_string_value(database->entries[number].text) : NULL);
}

static void insert_array(const struct replay *replay, const struct life *life) {
    struct database *database = replay->context;
    struct row row = {database->inserts[ARRAYS], 0};
    put_count(&row, true, database->process);
    put_count(&row, true, life->id);
    put_count(&row, life->base, life->base);
    put_dtype_and_shape(database, &row, life->layout);
    put_count(&row, true, life->bytes);
    put_name(database, &row, life->label);
    put_name(database, &row, life->op);
    put_count(&row, true, (life->flags & FTR_HOOK_BORROWED) != 0);
    put_count(&row, true, (life->flags & FTR_HOOK_CONSTANT) != 0);
    put_count(&row, true, (life->flags & RECORD_INHERITED) != 0);
    put_count(&row, true, life->live);
    put_count(&row, true, life->created.thread);
    put_count(&row, true, life->created.step);
    put_name(database, &row, life->created.scope);
    put_seconds(&row, replay->trace, life->created.ticks);
    put_stack(database, &row, life->created.stack);
    put_seconds(&row, replay->trace, life->freed.ticks);
    put_stack(database, &row, life->freed.stack);
    insert_row(database, &row);
}

static void insert_event(const struct replay *replay, const struct event *event) {
    struct database *database = replay->context;
    unsigned kind = event->kind;
    const uint64_t *arguments = event->arguments;
    struct row row = {database->inserts[EVENTS], 0};
    put_count(&row, true, database->process);
    put_seconds(&row, replay->trace, event->ticks);
    put_count(&row, true, event->thread);
    put_count(&row, true, event->step);
    put_name(database, &row, event->scope);
    put_text(&row, event_name(kind));
    put_count(&row, event_names_array(kind), arguments[0]);
    put_name(database, &row, event_op(event));
    put_count(&row, kind == EVENT_INPUT || kind == EVENT_OUTPUT, arguments[2]);
    put_name(database, &row, kind == EVENT_LABEL ? arguments[1] : 0);
    put_count(&row,
              kind == EVENT_CREATE || kind == EVENT_UPLOAD || kind == EVENT_DOWNLOAD ||
                  (kind == EVENT_OP_END && arguments[1]),
              arguments[kind == EVENT_CREATE ? 2 : 1]);
    put_count(&row, true, replay->live_bytes);
    put_stack(database, &row, event->stack);
    insert_row(database, &row);
}

static void insert_process(struct database *database, size_t index) {
    json_t *report = database->job->report;
    json_t *process = json_array_get(json_object_get(report, "processes"), index);
    struct trace *trace = database->trace = database->job->traces->items[index];
    database->process = index + 1;
    insert_object(database, PROCESSES,
                  json_pack("{so sI sO}", "id", json_count(database->process), "started",
                            (json_int_t)trace->header.start_seconds, "json", process),
                  process);
    database->entries = checked(calloc(trace->entry_count, sizeof *database->entries));
    struct replay replay = {
        .trace = trace, .on_event = insert_event, .on_retired = insert_array, .context = database};
    replay_run(&replay, json_object_get(report, "notes"));
    for (size_t i = 0; i < trace->entry_count; i++)
        json_decref(database->entries[i].text);
    free(database->entries);
}

static void insert_finding(struct database *database, json_int_t id, json_t *finding) {
    insert_object(database, FINDINGS, json_pack("{sI sO}", "id", id, "json", finding), finding);
    const char *role;
    json_t *frames;
    json_object_foreach (json_object_get(finding, "stacks"), role, frames)
        insert_object(database, FINDING_STACKS,
                      json_pack("{sI ss so}", "finding", id, "role", role, "stack",
                                json_count(stack_id(database, frames))),
                      NULL);
}

static void fill(struct database *database) {
    const struct export_job *job = database->job;
    for (size_t i = 0; i < job->traces->count && !database->failed; i++)
        insert_process(database, i);
    size_t index;
    json_t *item;
    json_array_foreach (json_object_get(job->report, "findings"), index, item)
        insert_finding(database, (json_int_t)index + 1, item);
    json_array_foreach (json_object_get(job->report, "notes"), index, item)
        insert_object(database, NOTES, json_pack("{sO}", "message", item), NULL);
}

static void execute(struct database *database, const char *statements) {
    if (!database->failed)
        expect(database, sqlite3_exec(database->handle, statements, NULL, NULL, NULL), SQLITE_OK);
}

bool export_sqlite(const struct export_job *job, const char *path) {
    struct database database = {.job = job, .stack_ids = json_object()};
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    expect(&database, sqlite3_open_v2(path, &database.handle, flags, NULL), SQLITE_OK);
    execute(&database, schema);
    for (int i = 0; i < TABLES && !database.failed; i++)
        expect(&database,
               sqlite3_prepare_v2(database.handle, inserts[i], -1, &database.inserts[i], NULL),
               SQLITE_OK);
    if (!database.failed)
        fill(&database);
    execute(&database, indexes);
    for (int i = 0; i < TABLES; i++)
        sqlite3_finalize(database.inserts[i]);
    expect(&database, sqlite3_close(database.handle), SQLITE_OK);
    json_decref(database.stack_ids);
    return !database.failed;
}
