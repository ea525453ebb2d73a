#include "trace/options.h"

#include "trace/describe.h"
#include "trace/notice.h"
#include "trace/number.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

struct options options;
static _Atomic bool frozen;

static int find_word(const char *word, size_t length, const char *const *words, int count) {
    for (int i = 0; i < count; i++)
        if (strlen(words[i]) == length && strncasecmp(word, words[i], length) == 0)
            return i;
    return -1;
}

/* Steps to the next word of a comma-separated list, and returns its length. */
static size_t next_word(const char **list) {
    *list += strspn(*list, ", ");
    return strcspn(*list, ", ");
}

static bool parse_level(const char *value, void *field) {
    int level = find_word(value, strlen(value), (const char *[]){LEVEL_NAMES}, LEVEL_END);
    if (level >= 0)
        *(unsigned *)field = (unsigned)level;
    return level >= 0;
}

static bool parse_checks(const char *value, void *field) {
    unsigned on = 0, off = 0;
    for (size_t length; (length = next_word(&value)); value += length) {
        size_t sign = *value == '+' || *value == '-';
        int kind = kind_named(value + sign, length - sign);
        if (kind < 0)
            return false;
        *(*value == '-' ? &off : &on) |= 1U << kind;
        *(*value == '-' ? &on : &off) &= ~(1U << kind);
    }
    ((struct options *)field)->checks_on = on;
    ((struct options *)field)->checks_off = off;
    return true;
}

static bool parse_log(const char *value, void *field) {
    unsigned log = 0;
    for (size_t length; (length = next_word(&value)); value += length) {
        int bit =
            find_word(value, length, (const char *[]){"arrays", "ops", "shapes", "stacks"}, 4);
        if (bit < 0)
            return false;
        log |= 1U << bit;
    }
    if (log & LOG_SHAPES)
        log |= LOG_OPS;
    *(unsigned *)field = log == LOG_STACKS ? log | LOG_ARRAYS : log;
    return true;
}

static bool parse_switch(const char *value, void *field) {
    int setting = find_word(value, strlen(value), (const char *[]){"0", "1"}, 2);
    if (setting >= 0)
        *(bool *)field = setting;
    return setting >= 0;
}

static bool parse_severity(const char *value, void *field) {
    int severity = find_word(value, strlen(value), (const char *[]){"warning", "error"}, 2);
    if (severity >= 0)
        *(bool *)field = severity;
    return severity >= 0;
}

static bool parse_number(const char *value, bool has_unit, uint64_t least, uint64_t *field) {
    uint64_t number;
    if (!number_parse(value, has_unit, &number) || number < least)
        return false;
    *field = number;
    return true;
}

static bool parse_size(const char *value, void *field) {
    return parse_number(value, true, 0, field);
}

static bool parse_trace_limit(const char *value, void *field) {
    return parse_number(value, true, BLOCK_EXTENT_SIZE, field);
}

static bool parse_limit(const char *value, void *field) {
    return parse_number(*value ? value : "0", true, *value != '\0', field);
}

static bool parse_ordinal(const char *value, void *field) {
    return parse_number(*value ? value : "0", false, *value != '\0', field);
}

static char complaint[RULES_ERROR_SIZE]; /* what a parser has to add about a bad value */

static bool parse_suppressions(const char *value, void *field) {
    return rules_read_suppressions(field, value, complaint);
}

static bool parse_sites(const char *value, void *field) {
    return rules_parse_sites(field, value, complaint);
}

/* Made absolute now, because the program may change directory before it makes an array. */
static bool parse_folder(const char *value, void *field) {
    char here[PATH_MAX] = "", path[PATH_MAX];
    bool relative = *value && *value != '/' && getcwd(here, sizeof here);
    if (snprintf(path, sizeof path, "%s%s%s", here, relative ? "/" : "", value) >= PATH_MAX)
        return false;
    memcpy(field, path, strlen(path) + 1);
    return true;
}

/* The number follows the last colon, since a name may have colons too. */
static bool parse_call(const char *value, void *field) {
    const char *colon = strrchr(value, ':');
    size_t length = colon ? (size_t)(colon - value) : 0;
    if ((*value && (!length || length > FTR_MAX_NAME || !colon[1])) ||
        !parse_ordinal(colon ? colon + 1 : "", field))
        return false;
    snprintf(options.chosen_op, sizeof options.chosen_op, "%.*s", (int)length, value);
    return true;
}

#define KIND_LIST                                                                                  \
    "crash, input-mutated, out-of-bounds, use-after-free, double-free, race, stale-copy, "         \
    "overlap, uninitialized-read, unwritten-output, memory-limit, leak, non-finite, "              \
    "growth and pinned-buffer"
#define BYTES "bytes, with an optional K, M or G"

static const struct row {
    ftr_option option;
    bool (*parse)(const char *value, void *field);
    void *field;
} table[] = {
    {{"level", "FUNCTRACE", "off, leaks, trace, check or full", "off",
      "How much is recorded and checked."},
     parse_level,
     &options.level},
    {{"checks", "FUNCTRACE_CHECKS", "a list of +KIND and -KIND, for " KIND_LIST, "",
      "Turns single checks on or off, whatever the level."},
     parse_checks,
     &options},
    {{"suppressions", "FUNCTRACE_SUPPRESSIONS", "a file of KIND:PATTERN lines", "",
      "Hides the findings that match, and counts them."},
     parse_suppressions,
     &options.suppressions},
    {{"non-finite", "FUNCTRACE_NON_FINITE", "warning or error", "warning",
      "What the first NaN or infinity counts as."},
     parse_severity,
     &options.non_finite_is_error},
    {{"output", "FUNCTRACE_OUTPUT", "a folder", "",
      "Keeps a trace for each process there. Without it the report goes to standard error at "
      "exit."},
     parse_folder,
     options.output},
    {{"trace-limit", "FUNCTRACE_TRACE_LIMIT", "64K or more " BYTES, "256M",
      "The room for events in a kept trace. Past it the oldest go."},
     parse_trace_limit,
     &options.trace_limit},
    {{"log", "FUNCTRACE_LOG", "a list of arrays, ops, shapes and stacks", "",
      "Prints these to standard error as they happen."},
     parse_log,
     &options.log},
    {{"reproducers", "FUNCTRACE_REPRODUCERS", "a folder", "",
      "Saves there each op call that raises a finding, once for each site, to be replayed."},
     parse_folder,
     options.reproducers},
    {{"reproduce-call", "FUNCTRACE_REPRODUCE_CALL", "OP:N, with N a number from 1", "",
      "Saves just that call of that op instead, by default in the current folder."},
     parse_call,
     &options.settings.chosen_call},
    {{"halt", "FUNCTRACE_HALT", "0 or 1", "0",
      "Reports and aborts at the first error, for a debugger or a core file."},
     parse_switch,
     &options.halt},
    {{"quarantine", "FUNCTRACE_QUARANTINE", BYTES, "64M",
      "How much must be freed after a buffer before it is reused, at level full."},
     parse_size,
     &options.quarantine},
    {{"host-limit", "FUNCTRACE_HOST_LIMIT", "1 or more " BYTES, "",
      "Fails an allocation that would take the arrays' host memory past this."},
     parse_limit,
     &options.host_limit},
    {{"device-limit", "FUNCTRACE_DEVICE_LIMIT", "1 or more " BYTES, "",
      "The same for device memory."},
     parse_limit,
     &options.device_limit},
    {{"fail-allocation", "FUNCTRACE_FAIL_ALLOCATION", "a number from 1", "",
      "Fails that allocation of a buffer, counting those on the host and on devices."},
     parse_ordinal,
     &options.fail_allocation},
    {{"delete-primary", "FUNCTRACE_DELETE_PRIMARY", "0 or 1", "1",
      "With 0, the host memory of a freed array is never reused."},
     parse_switch,
     &options.delete_primary},
    {{"delete-special", "FUNCTRACE_DELETE_SPECIAL", "0 or 1", "1",
      "With 0, the device memory of a freed array is never reused."},
     parse_switch,
     &options.delete_special},
    {{"delete-shape-info", "FUNCTRACE_DELETE_SHAPE_INFO", "0 or 1", "1",
      "With 0, shape records are never freed."},
     parse_switch,
     &options.delete_shape_info},
    {{"delete-sites", "FUNCTRACE_DELETE_SITES",
      "a list of patterns, and of sites' numbers and ranges", "",
      "Limits the delete guards to the frees that match, and poisons what the others free."},
     parse_sites,
     &options.delete_sites},
};
enum { OPTION_COUNT = sizeof table / sizeof *table };

const ftr_option *ftr_option_at(int index) {
    return index >= 0 && index < OPTION_COUNT ? &table[index].option : NULL;
}

static ftr_status set_row(const struct row *row, const char *name, const char *value) {
    *complaint = '\0';
    if (row->parse(*value ? value : row->option.preset, row->field))
        return FTR_OK;
    return ftr_fail(FTR_INVALID_ARGUMENT, "%s cannot be \"%.200s\": %s%sit takes %s", name, value,
                    complaint, *complaint ? "; " : "", row->option.values);
}

ftr_status ftr_option_set(const char *name, const char *value) {
    if (!name || !value)
        return ftr_fail(FTR_INVALID_ARGUMENT, "ftr_option_set: the name or the value is NULL");
    if (frozen)
        return ftr_fail(FTR_INVALID_ARGUMENT,
                        "option %s must be set before the first array, op, step or scope", name);
    for (int i = 0; i < OPTION_COUNT; i++)
        if (strcmp(name, table[i].option.name) == 0)
            return set_row(&table[i], name, value);
    return ftr_fail(FTR_INVALID_ARGUMENT, "there is no option \"%s\"", name);
}

static void warn_of_unknown_variables(void) {
    for (char **setting = environ; setting && *setting; setting++) {
        size_t length = strcspn(*setting, "=");
        bool known = strncmp(*setting, "FUNCTRACE_", strlen("FUNCTRACE_")) != 0 ||
                     strncmp(*setting, RUN_VARIABLE "=", length + 1) == 0;
        for (int i = 0; i < OPTION_COUNT && !known; i++)
            known = strlen(table[i].option.variable) == length &&
                    strncmp(*setting, table[i].option.variable, length) == 0;
        if (!known)
            notice("warning: %.*s is no option and is ignored; `functrace options` lists them",
                   (int)length, *setting);
    }
}

void options_read_environment(void) {
    for (int i = 0; i < OPTION_COUNT; i++) {
        const char *variable = table[i].option.variable, *value = secure_getenv(variable);
        if (set_row(&table[i], variable, value ? value : "") != FTR_OK) {
            notice("%s", ftr_last_error());
            _exit(EXIT_TOOL_FAILED);
        }
    }
    const char *run = secure_getenv(RUN_VARIABLE);
    options.run = run ? strtoull(run, NULL, 10) : 0;
    warn_of_unknown_variables();
}

static unsigned first_level(enum finding_kind kind) {
    switch (kind) {
    case KIND_CRASH:
    case KIND_MEMORY_LIMIT:
    case KIND_LEAK:
        return LEVEL_LEAKS;
    case KIND_USE_AFTER_FREE:
    case KIND_DOUBLE_FREE:
    case KIND_GROWTH:
    case KIND_PINNED_BUFFER:
        return LEVEL_TRACE;
    case KIND_UNINITIALIZED_READ:
    case KIND_UNWRITTEN_OUTPUT:
    case KIND_NON_FINITE:
        return LEVEL_FULL;
    default:
        return LEVEL_CHECK;
    }
}

void options_freeze(void) {
    frozen = true;
    for (int kind = 0; kind < KIND_END; kind++)
        options.checks |= (unsigned)(options.level >= first_level(kind)) << kind;
    options.checks = (options.checks | options.checks_on) & ~options.checks_off;
    options.keep = !options.delete_primary * KEEP_PRIMARY | !options.delete_special * KEEP_SPECIAL |
                   !options.delete_shape_info * KEEP_SHAPE;
    if (options.delete_sites.count && !options.keep)
        options.keep = KEEP_ALL;
    options.events = options.level >= LEVEL_TRACE || options.log;
    options.free_stacks = options.events || options.delete_sites.count ||
                          check_is_on(KIND_USE_AFTER_FREE) || check_is_on(KIND_DOUBLE_FREE);
    options.thorough = options.level == LEVEL_FULL ? options.checks : options.checks_on;
    options.guard = check_is_on(KIND_INPUT_MUTATED) || check_is_on(KIND_OUT_OF_BOUNDS) ||
                    check_is_on(KIND_STALE_COPY) || check_is_thorough(KIND_USE_AFTER_FREE);
    options.inspect = options.guard || check_is_on(KIND_RACE) ||
                      check_is_on(KIND_UNINITIALIZED_READ) || check_is_on(KIND_UNWRITTEN_OUTPUT) ||
                      check_is_on(KIND_NON_FINITE);
    if (options.settings.chosen_call && !*options.reproducers)
        parse_folder(".", options.reproducers);
    options.settings.chosen_op = options.chosen_op;
    options.settings.logs_attributes = options.log & LOG_SHAPES;
    options.settings.recording = options.level > LEVEL_OFF || options.checks ||
                                 options.free_stacks || options.settings.chosen_call;
    options.settings.wants_details =
        options.settings.logs_attributes || (options.settings.recording && *options.reproducers);
}
