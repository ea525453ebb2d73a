#include "trace/options.h"

#include "trace/describe.h"
#include "trace/notice.h"

#include <ctype.h>
#include <errno.h>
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
        int kind = find_word(value + sign, length - sign, (const char *[]){KIND_NAMES}, KIND_END);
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

static bool parse_size(const char *value, void *field) {
    char *unit;
    errno = 0;
    uint64_t size = strtoull(value, &unit, 10);
    int power = find_word(unit, strlen(unit), (const char *[]){"", "K", "M", "G"}, 4);
    if (!isdigit((unsigned char)*value) || errno || power < 0 ||
        __builtin_mul_overflow(size, (uint64_t)1 << 10 * power, &size) || size < BLOCK_EXTENT_SIZE)
        return false;
    *(uint64_t *)field = size;
    return true;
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

static const struct row {
    ftr_option option;
    bool (*parse)(const char *value, void *field);
    void *field;
} table[] = {
    {{"level", "FUNCTRACE", "off, leaks, trace, check or full", "off",
      "How much is recorded and checked."},
     parse_level,
     &options.level},
    {{"checks", "FUNCTRACE_CHECKS",
      "a list of +KIND and -KIND, for input-mutated, use-after-free, double-free and leak", "",
      "Turns single checks on or off, whatever the level."},
     parse_checks,
     &options},
    {{"output", "FUNCTRACE_OUTPUT", "a folder", "",
      "Keeps a trace for each process there. Without it the report goes to standard error at "
      "exit."},
     parse_folder,
     options.output},
    {{"trace-limit", "FUNCTRACE_TRACE_LIMIT", "64K or more bytes, with an optional K, M or G",
      "256M", "The room for events in a kept trace. Past it the oldest go."},
     parse_size,
     &options.trace_limit},
    {{"log", "FUNCTRACE_LOG", "a list of arrays, ops, shapes and stacks", "",
      "Prints these to standard error as they happen."},
     parse_log,
     &options.log},
    {{"halt", "FUNCTRACE_HALT", "0 or 1", "0",
      "Reports and aborts at the first error, for a debugger or a core file."},
     parse_switch,
     &options.halt},
    {{"delete-primary", "FUNCTRACE_DELETE_PRIMARY", "0 or 1", "1",
      "With 0, the host memory of a freed array is never reused."},
     parse_switch,
     &options.delete_primary},
    {{"delete-special", "FUNCTRACE_DELETE_SPECIAL", "0 or 1", "1",
      "With 0, the device memory of a freed array is never reused."},
     parse_switch,
     &options.settings.delete_special},
    {{"delete-shape-info", "FUNCTRACE_DELETE_SHAPE_INFO", "0 or 1", "1",
      "With 0, shape records are never freed."},
     parse_switch,
     &options.settings.delete_shape_info},
};
enum { OPTION_COUNT = sizeof table / sizeof *table };

const ftr_option *ftr_option_at(int index) {
    return index >= 0 && index < OPTION_COUNT ? &table[index].option : NULL;
}

static ftr_status set_row(const struct row *row, const char *name, const char *value) {
    if (row->parse(*value ? value : row->option.preset, row->field))
        return FTR_OK;
    return ftr_fail(FTR_INVALID_ARGUMENT, "%s cannot be \"%.200s\": it takes %s", name, value,
                    row->option.values);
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

void options_freeze(void) {
    static const unsigned first_level[KIND_END] = {[KIND_INPUT_MUTATED] = LEVEL_CHECK,
                                                   [KIND_USE_AFTER_FREE] = LEVEL_TRACE,
                                                   [KIND_DOUBLE_FREE] = LEVEL_TRACE,
                                                   [KIND_LEAK] = LEVEL_LEAKS};
    frozen = true;
    for (int kind = 0; kind < KIND_END; kind++)
        options.checks |= (unsigned)(options.level >= first_level[kind]) << kind;
    options.checks = (options.checks | options.checks_on) & ~options.checks_off;
    options.events = options.level >= LEVEL_TRACE || options.log;
    options.free_stacks =
        options.events || check_is_on(KIND_USE_AFTER_FREE) || check_is_on(KIND_DOUBLE_FREE);
    options.guard = check_is_on(KIND_INPUT_MUTATED);
    options.compare = options.guard && options.level == LEVEL_FULL;
    options.settings.recording = options.level > LEVEL_OFF || options.checks || options.events;
}
