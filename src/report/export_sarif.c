/* The findings as SARIF 2.1.0, for code scanning services and editors. */
#include "report/export.h"
#include "report/phrase.h"
#include "report/terminal.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#define SCHEMA                                                                                     \
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
#define ROOT_ID "SRCROOT"

static const char *const summaries[][2] = {
    {"crash", "The workload or a kernel faults."},
    {"input-mutated", "An op, or a holder of a read pointer, stores to an input or a constant."},
    {"out-of-bounds", "A store lands outside the buffer or outside the output view."},
    {"use-after-free", "A freed id, or a pointer into a freed buffer, is used."},
    {"double-free", "An id is freed twice."},
    {"race", "Two threads or streams use the same elements at once, one writing or freeing."},
    {"stale-copy", "The host or device copy is used while the other is newer."},
    {"overlap", "An output shares elements in a way that the op does not allow."},
    {"uninitialized-read", "An op is given input elements that nothing wrote."},
    {"unwritten-output", "An op leaves elements of an output unwritten."},
    {"memory-limit", "An allocation fails or passes a set limit."},
    {"leak", "Arrays are live at a normal exit."},
    {"non-finite", "An op makes a NaN or an infinity from finite inputs."},
    {"growth", "A creation stack's live bytes rise step after step."},
    {"pinned-buffer", "Small views alone keep a much larger buffer alive."}};

/* In the order of preference for a result's own location. */
static const char *const stack_titles[][2] = {{"at", "The offending instruction."},
                                              {"call", "The call."},
                                              {"created", "Where the array was created."},
                                              {"freed", "Where the array was freed."},
                                              {"other", "The other party's call."}};

/* In a message, braces are placeholders unless doubled, and "](" would make a link. */
static json_t *message_of(const char *text) {
    struct phrase escaped;
    FILE *out = phrase_begin(&escaped);
    for (const char *at = text ? text : ""; *at; at++) {
        fputc(*at, out);
        if (*at == '{' || *at == '}')
            fputc(*at, out);
        else if (at[0] == ']' && at[1] == '(')
            fputc(' ', out);
    }
    return json_pack("{so}", "text", phrase_end(&escaped));
}

static json_t *uri_of(const char *path) {
    struct phrase uri;
    FILE *out = phrase_begin(&uri);
    fputs(*path == '/' ? "file://" : "", out);
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        fprintf(out, isalnum(*at) || strchr("/-._~", *at) ? "%c" : "%%%02X", *at);
    return phrase_end(&uri);
}

/* `root` ends with a slash, or is NULL. */
static json_t *artifact_of(const char *root, const char *file) {
    char *resolved = realpath(file, NULL);
    const char *path = resolved ? resolved : file;
    if (root && strncmp(path, root, strlen(root)) == 0)
        path += strlen(root);
    json_t *artifact =
        json_pack("{so ss*}", "uri", uri_of(path), "uriBaseId", *path == '/' ? NULL : ROOT_ID);
    free(resolved);
    return artifact;
}

static json_t *location_of(const char *root, const json_t *frame) {
    json_t *location = json_object();
    if (text_at(frame, "file")) {
        json_t *place =
            json_pack("{so}", "artifactLocation", artifact_of(root, text_at(frame, "file")));
        if (count_at(frame, "line"))
            set_field(place, "region",
                      json_pack("{sO}", "startLine", json_object_get(frame, "line")));
        set_field(location, "physicalLocation", place);
    } else if (text_at(frame, "module")) {
        set_field(location, "physicalLocation",
                  json_pack("{so s{so}}", "artifactLocation",
                            artifact_of(root, text_at(frame, "module")), "address",
                            "absoluteAddress", json_count(count_at(frame, "offset"))));
    }
    if (text_at(frame, "function"))
        set_field(location, "logicalLocations",
                  json_pack("[{ss ss}]", "fullyQualifiedName", text_at(frame, "function"), "kind",
                            "function"));
    return location;
}

static json_t *stack_of(const char *root, const char *title, const json_t *frames) {
    json_t *list = json_array(), *frame;
    size_t index;
    json_array_foreach (frames, index, frame)
        json_array_append_new(list, json_pack("{so ss*}", "location", location_of(root, frame),
                                              "module", text_at(frame, "module")));
    return json_pack("{so so}", "message", message_of(title), "frames", list);
}

static void append_to(json_t *object, const char *key, json_t *item) {
    if (!json_object_get(object, key))
        set_field(object, key, json_array());
    json_array_append_new(json_object_get(object, key), item);
}

static void add_stacks(json_t *result, const char *root, const json_t *stacks) {
    for (size_t i = 0; i < sizeof stack_titles / sizeof *stack_titles; i++) {
        const json_t *frames = json_object_get(stacks, stack_titles[i][0]);
        if (!json_array_size(frames))
            continue;
        json_t *location = location_of(root, json_array_get(frames, telling_frame(frames)));
        set_field(location, "message", message_of(stack_titles[i][1]));
        append_to(result, json_object_get(result, "locations") ? "relatedLocations" : "locations",
                  location);
        append_to(result, "stacks", stack_of(root, stack_titles[i][1], frames));
    }
}

/* The hash leaves out lines, folders, addresses and counts, so it outlasts edits and rebuilds. */
struct identity {
    uint64_t hash;
    json_t *lines; /* text that sorts as the frames' lines do */
};

static struct identity identify(const json_t *finding) {
    /* One with no thread, such as a leak, is of many arrays, and has only the first one's op. */
    bool is_group = !json_object_get(finding, "thread");
    json_t *parts = json_pack("[s?s?s?O?s?]", text_at(finding, "kind"), text_at(finding, "cause"),
                              is_group ? NULL : text_at(finding, "op"),
                              json_object_get(finding, "operand"), text_at(finding, "role"));
    struct phrase lines;
    phrase_begin(&lines);
    const char *title;
    size_t index;
    json_t *frames, *frame;
    json_object_foreach (json_object_get(finding, "stacks"), title, frames) {
        json_array_foreach (frames, index, frame) {
            const char *file = text_at(frame, "file"), *module = text_at(frame, "module");
            if (module && strstr(module, "/libc.so")) /* its names differ between machines */
                continue;
            json_array_append_new(parts, json_pack("[ss?s?]", title, text_at(frame, "function"),
                                                   file ? basename(file) : NULL));
            fprintf(lines.out, "%016" PRIx64, count_at(frame, file ? "line" : "offset"));
        }
    }
    char *text = checked(json_dumps(parts, JSON_COMPACT));
    struct identity identity = {XXH3_64bits(text, strlen(text)), phrase_end(&lines)};
    free(text);
    json_decref(parts);
    return identity;
}

/* Findings that differ only in their lines are numbered from the top of the file. */
static json_t *fingerprint_of(const struct identity *all, size_t count, size_t own) {
    size_t number = 1;
    for (size_t i = 0; i < count; i++) {
        if (all[i].hash != all[own].hash)
            continue;
        int order = strcmp(json_string_value(all[i].lines), json_string_value(all[own].lines));
        number += order < 0 || (order == 0 && i < own);
    }
    return json_pack("{so}", "stackHash/v1",
                     json_sprintf("%016" PRIx64 ":%zu", all[own].hash, number));
}

static size_t rule_index(json_t *rules, const json_t *finding) {
    const char *kind = text_at(finding, "kind"), *summary = kind;
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (strcmp(text_at(json_array_get(rules, i), "id"), kind) == 0)
            return i;
    for (size_t i = 0; i < sizeof summaries / sizeof *summaries; i++)
        summary = strcmp(summaries[i][0], kind) == 0 ? summaries[i][1] : summary;
    json_array_append_new(
        rules, json_pack("{ss so so so s{ss}}", "id", kind, "shortDescription", message_of(summary),
                         "fullDescription", message_of(summary), "help",
                         message_of("docs/findings.md in functrace has an "
                                    "example and the usual fix."),
                         "defaultConfiguration", "level", text_at(finding, "severity")));
    return json_array_size(rules) - 1;
}

static json_t *result_of(const char *root, json_t *rules, json_t *finding) {
    json_t *result =
        json_pack("{ss so ss so}", "ruleId", text_at(finding, "kind"), "ruleIndex",
                  json_count(rule_index(rules, finding)), "level", text_at(finding, "severity"),
                  "message", message_of(text_at(finding, "message")));
    if (count_at(finding, "count"))
        set_field(result, "occurrenceCount", json_count(count_at(finding, "count")));
    add_stacks(result, root, json_object_get(finding, "stacks"));
    json_t *properties = json_copy(finding);
    static const char *const told[] = {"kind", "severity", "message", "count", "stacks"};
    for (size_t i = 0; i < sizeof told / sizeof *told; i++)
        json_object_del(properties, told[i]);
    set_field(result, "properties", properties);
    return result;
}

static json_t *results_of(const char *root, json_t *rules, const json_t *findings) {
    size_t count = json_array_size(findings);
    struct identity *identities = checked(calloc(count + 1, sizeof *identities));
    for (size_t i = 0; i < count; i++)
        identities[i] = identify(json_array_get(findings, i));
    json_t *results = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *result = result_of(root, rules, json_array_get(findings, i));
        set_field(result, "partialFingerprints", fingerprint_of(identities, count, i));
        json_array_append_new(results, result);
    }
    for (size_t i = 0; i < count; i++)
        json_decref(identities[i].lines);
    free(identities);
    return results;
}

static json_t *invocation_of(const json_t *notes) {
    json_t *invocation = json_pack("{sb}", "executionSuccessful", true), *note;
    size_t index;
    json_array_foreach (notes, index, note)
        append_to(invocation, "toolExecutionNotifications",
                  json_pack("{ss so}", "level", "warning", "message",
                            message_of(json_string_value(note))));
    return invocation;
}

/* With a slash at its end, or NULL. */
static char *current_folder(void) {
    char *here = realpath(".", NULL), *folder = NULL;
    if (here && asprintf(&folder, "%s/", here[1] ? here : "") < 0)
        checked(NULL);
    free(here);
    return folder;
}

void export_sarif(const struct export_job *job, FILE *out) {
    char *root = current_folder();
    json_t *rules = json_array();
    json_t *results = results_of(root, rules, json_object_get(job->report, "findings"));
    json_t *run =
        json_pack("{s{s{ss ss so}} s[o] so}", "tool", "driver", "name", "functrace", "version",
                  job->version, "rules", rules, "invocations",
                  invocation_of(json_object_get(job->report, "notes")), "results", results);
    if (root)
        set_field(run, "originalUriBaseIds", json_pack("{s{so}}", ROOT_ID, "uri", uri_of(root)));
    json_t *log = json_pack("{ss ss s[o]}", "$schema", SCHEMA, "version", "2.1.0", "runs", run);
    json_dumpf(log, out, JSON_INDENT(1));
    fputc('\n', out);
    json_decref(log);
    free(root);
}
