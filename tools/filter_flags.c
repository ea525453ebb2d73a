#include "filter_flags.h"

#include "trace/number.h"

#include <string.h>

enum { KEY_STEP = 0x200, KEY_SCOPE, KEY_OP, KEY_LABEL, KEY_DEVICE };

static bool parse_steps(char *text, struct filter *filter) {
    char *dash = strchr(text, '-');
    if (dash)
        *dash = '\0';
    filter->last_step = UINT64_MAX;
    filter->has_steps =
        number_parse(text, false, &filter->first_step) &&
        ((dash && !dash[1]) || number_parse(dash ? dash + 1 : text, false, &filter->last_step)) &&
        filter->first_step <= filter->last_step;
    if (dash)
        *dash = '-';
    return filter->has_steps;
}

static error_t parse(int key, char *value, struct argp_state *state) {
    struct filter *filter = state->input;
    if (key == KEY_STEP && !parse_steps(value, filter)) {
        argp_error(state, "\"%s\" is not a step, or a range such as 10-20 or 10-", value);
    } else if (key == KEY_SCOPE || key == KEY_OP || key == KEY_LABEL) {
        *(key == KEY_SCOPE ? &filter->scope : key == KEY_OP ? &filter->op : &filter->label) = value;
    } else if (key == KEY_DEVICE) {
        filter->place = strcasecmp(value, "host") == 0     ? PLACE_HOST
                        : strcasecmp(value, "device") == 0 ? PLACE_DEVICE
                                                           : 0;
        if (!filter->place)
            argp_error(state, "--device takes host or device, not \"%s\"", value);
    } else if (key != KEY_STEP) {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

#define STEP {"step", KEY_STEP, "N[-M]", 0, "Only these steps", 9}
#define NAMES                                                                                      \
    {"scope", KEY_SCOPE, "PATTERN", 0, "Only scopes that match", 9},                               \
        {"op", KEY_OP, "PATTERN", 0, "Only ops that match", 9}

static const struct argp_option all[] = {
    STEP,
    NAMES,
    {"label", KEY_LABEL, "PATTERN", 0, "Only arrays whose labels match", 9},
    {"device", KEY_DEVICE, "WHERE", 0,
     "Only what is on the host alone (host), or on a device (device)", 9},
    {0}};
static const struct argp_option of_events[] = {STEP, NAMES, {0}};

const struct argp filter_argp = {.options = all, .parser = parse};
const struct argp site_filter_argp = {.options = all + 1, .parser = parse};
const struct argp event_filter_argp = {.options = of_events, .parser = parse};
