/* Finds the fewest free sites whose delete guard makes a failing command pass. */
#include "report/phrase.h"
#include "report/terminal.h"
#include "workload.h"

#include <inttypes.h>
#include <string.h>

enum { KEY_REPEAT = 0x100, MOST_REPEATS = 1000, MOST_CULPRITS = 16, CONFIRMATIONS = 8 };

#define TRY_REPEATING "; try a larger --repeat"

static const struct guard {
    const char *variable, *memory;
} guards[] = {{"FUNCTRACE_DELETE_PRIMARY", "host"},
              {"FUNCTRACE_DELETE_SPECIAL", "device"},
              {"FUNCTRACE_DELETE_SHAPE_INFO", "shape"}};
enum { GUARD_COUNT = sizeof guards / sizeof *guards, ALL_GUARDS = (1 << GUARD_COUNT) - 1 };

struct site {
    uint64_t number;
    struct trace *trace;
    const struct free_site *entry;
};

struct search {
    struct output output;
    char **command;
    long repeats;
    struct workload workload;
    int runs;
    unsigned guards; /* a bit for each that is on */

    struct traces traces;
    struct site *sites; /* by rising number */
    size_t site_count;
    const struct site *culprits[MOST_CULPRITS];
    int culprit_count;
};

static error_t parse(int key, char *value, struct argp_state *state) {
    struct search *search = state->input;
    char *end;
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &search->output;
    } else if (key == KEY_REPEAT) {
        search->repeats = strtol(value, &end, 10);
        if (*end || search->repeats < 1 || search->repeats > MOST_REPEATS)
            argp_error(state, "--repeat takes a number from 1 to %d", MOST_REPEATS);
    } else if (key == ARGP_KEY_ARGS) {
        search->command = state->argv + state->next;
    } else if (key == ARGP_KEY_NO_ARGS) {
        argp_usage(state);
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static _Noreturn void stop(struct search *search, int status, const char *reason) {
    if (reason)
        error(0, 0, "%s %s", search->command[0], reason);
    workload_end(&search->workload);
    exit(status);
}

/* `sites` is a value for FUNCTRACE_DELETE_SITES. The command passes only if each repeat does. */
static bool passes(struct search *search, unsigned on, const char *sites, const char *what) {
    for (int i = 0; i < GUARD_COUNT; i++)
        setenv(guards[i].variable, on >> i & 1 ? "0" : "1", true);
    setenv("FUNCTRACE_DELETE_SITES", sites, true);
    int status = 0;
    for (long i = 0; i < search->repeats && !status; i++, search->runs++) {
        status = workload_run(&search->workload, true);
        if (status < 0 || workload_interruption())
            stop(search, status < 0 ? EXIT_TOOL_FAILED : 128 + workload_interruption(), NULL);
    }
    error(0, 0, status ? "%s: fails with status %d" : "%s: passes", what, status);
    return !status;
}

/* With guards at the culprits found so far, and at the first `count` sites. */
static bool passes_with_first(struct search *search, size_t count) {
    struct phrase sites;
    fprintf(phrase_begin(&sites), "0x0-0x%" PRIx64, count ? search->sites[count - 1].number : 0);
    for (int i = 0; i < search->culprit_count; i++)
        fprintf(sites.out, ",0x%" PRIx64, search->culprits[i]->number);
    fclose(sites.out);
    char what[64];
    snprintf(what, sizeof what, "guards at the first %zu of %zu sites, and %d found", count,
             search->site_count, search->culprit_count);
    bool passed = passes(search, search->guards, checked(sites.text), what);
    free(sites.text);
    return passed;
}

static int compare_sites(const void *left, const void *right) {
    const struct site *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

static void collect_sites(struct search *search) {
    if (!workload_open_traces(&search->workload, &search->traces))
        stop(search, EXIT_TOOL_FAILED, NULL);
    size_t count = 0;
    for (size_t i = 0; i < search->traces.count; i++) {
        struct trace *trace = search->traces.items[i];
        for (size_t number = 0; number < trace->entry_count; number++) {
            const struct free_site *entry = trace_entry(trace, number, ENTRY_FREE_SITE);
            if (!entry)
                continue;
            search->sites = grow(search->sites, count, sizeof *search->sites);
            search->sites[count++] = (struct site){entry->number, trace, entry};
        }
    }
    if (!search->sites)
        stop(search, EXIT_TOOL_FAILED, "frees no array, so it passed by chance" TRY_REPEATING);
    qsort(search->sites, count, sizeof *search->sites, compare_sites);
    for (size_t i = 0; i < count; i++) /* several processes may have the same site */
        if (!i || search->sites[i].number != search->sites[i - 1].number)
            search->sites[search->site_count++] = search->sites[i];
}

static void narrow_guards(struct search *search) {
    for (int i = 0; i < GUARD_COUNT && search->guards == ALL_GUARDS; i++) {
        char what[64];
        snprintf(what, sizeof what, "%s=0 alone", guards[i].variable);
        if (passes(search, 1U << i, "0x0-0xffffffffffffffff", what))
            search->guards = 1U << i;
    }
}

/* The shortest run of first sites that passes ends in a culprit. Any other lies before it. */
static void narrow_sites(struct search *search) {
    for (size_t enough = search->site_count; !passes_with_first(search, 0); enough--) {
        if (!enough || search->culprit_count == MOST_CULPRITS)
            stop(search, EXIT_TOOL_FAILED, "passes and fails with no pattern" TRY_REPEATING);
        for (size_t too_few = 0; enough - too_few > 1;) {
            size_t middle = too_few + (enough - too_few) / 2;
            *(passes_with_first(search, middle) ? &enough : &too_few) = middle;
        }
        search->culprits[search->culprit_count++] = &search->sites[enough - 1];
    }
    if (!search->culprit_count)
        stop(search, EXIT_TOOL_FAILED,
             "passes with no guard too, so it fails by chance" TRY_REPEATING);
}

/* Each step above trusts one pass, which a command that fails only sometimes gives by chance. */
static void confirm(struct search *search) {
    search->repeats = search->repeats > CONFIRMATIONS / 2 ? 2 * search->repeats : CONFIRMATIONS;
    error(0, 0, "confirming that in up to %ld runs with those guards, and as many without",
          search->repeats);
    if (!passes_with_first(search, 0) || passes(search, 0, "0x0", "no guards"))
        stop(search, EXIT_TOOL_FAILED, "does not fail and pass reliably" TRY_REPEATING);
}

static json_t *describe_result(const struct search *search) {
    json_t *memory = json_array(), *sites = json_array();
    for (int i = 0; i < GUARD_COUNT; i++)
        if (search->guards >> i & 1)
            json_array_append_new(memory, json_pack("{ss ss}", "memory", guards[i].memory,
                                                    "variable", guards[i].variable));
    struct symbols *symbols = symbols_open();
    for (int i = 0; i < search->culprit_count; i++) {
        const struct trace *trace = search->culprits[i]->trace;
        const struct free_site *site = search->culprits[i]->entry;
        json_t *item = json_pack("{so}", "site", json_sprintf("0x%" PRIx64, site->number));
        set_type_fields(item, trace, site->layout, site->label);
        set_field(item, "stacks",
                  json_pack("{so so}", "freed", symbols_stack(symbols, trace, site->freed, false),
                            "created", symbols_stack(symbols, trace, site->created, false)));
        json_array_append_new(sites, item);
    }
    symbols_close(symbols);
    return json_pack("{si si so so}", "version", 1, "runs", search->runs, "guards", memory, "sites",
                     sites);
}

static void print_result(FILE *out, const json_t *result, bool everything) {
    struct terminal terminal;
    terminal_open(&terminal, out, everything);
    size_t index;
    json_t *item;
    json_array_foreach (json_object_get(result, "sites"), index, item) {
        const json_t *stacks = json_object_get(item, "stacks"),
                     *freed = json_object_get(stacks, "freed");
        fprintf(out, "%sfreed too early:%s%s an array", terminal.red, terminal.plain,
                terminal.bold);
        print_type(out, item);
        fprintf(out, "%s\n\n", terminal.plain);
        print_stack(&terminal, "freed at", freed, NULL);
        print_stack(&terminal, "made at", json_object_get(stacks, "created"), freed);
        fputc('\n', out);
    }
    fputs("This build passes with:\n ", out);
    json_array_foreach (json_object_get(result, "guards"), index, item)
        fprintf(out, " %s=0", text_at(item, "variable"));
    json_array_foreach (json_object_get(result, "sites"), index, item)
        fprintf(out, "%s%s", index ? "," : " FUNCTRACE_DELETE_SITES=", text_at(item, "site"));
    fputc('\n', out);
    terminal_close(&terminal);
}

int verb_bisect(int argc, char **argv) {
    static struct search search = {.repeats = 1, .guards = ALL_GUARDS};
    const struct argp parser = {
        .options =
            (const struct argp_option[]){
                {"repeat", KEY_REPEAT, "N", 0,
                 "For a command that fails only sometimes: it must pass N times to count", 0},
                {0}},
        .parser = parse,
        .children = (const struct argp_child[]){{.argp = &abridged_output_argp}, {0}},
        .args_doc = "-- COMMAND...",
        .doc =
            "For a command that fails, but passes when freed memory is never reused: run it again "
            "and again with fewer delete guards, to find the free that comes too early. It fails "
            "if its exit status is not 0. It gets no input, and its output is dropped.\v"
            "The exit status is 0 once the free is found, and else 125.\n\n"
            "Example:\n"
            "  functrace bisect -- ./train --epochs 1"};
    if (argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &search) != 0)
        return EXIT_TOOL_FAILED;
    unsetenv("FUNCTRACE_OUTPUT");
    workload_begin(&search.workload, search.command, LEVEL_LEAKS);
    if (passes(&search, 0, "", "no guards") &&
        passes(&search, 0, "0x0", "no guards, and freed memory poisoned"))
        stop(
            &search, EXIT_TOOL_FAILED,
            "does not fail, so there is nothing to find; if it fails only sometimes, use --repeat");
    if (!passes(&search, ALL_GUARDS, "0x0-0xffffffffffffffff", "all guards"))
        stop(&search, EXIT_TOOL_FAILED,
             "fails with all guards too, so reused memory is not the cause; `functrace run` finds "
             "freed ids and other faults");
    collect_sites(&search);
    narrow_guards(&search);
    narrow_sites(&search);
    confirm(&search);
    stop(&search, output_write(&search.output, describe_result(&search), print_result), NULL);
}
