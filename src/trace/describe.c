#include "trace/describe.h"

#include "formulas/text.h"

#include <strings.h>

const char *event_name(unsigned kind) {
    static const char *const names[EVENT_END] = {
        "context", "create",   "view",  "free",   "release",  "label",    "read",   "write",
        "upload",  "download", "input", "output", "mutation", "op-begin", "op-end", "step"};
    return kind < EVENT_END ? names[kind] : "unknown";
}

const char *kind_name(unsigned kind) {
    static const char *const names[KIND_END] = {KIND_NAMES};
    return kind < KIND_END ? names[kind] : "unknown";
}

int kind_named(const char *name, size_t length) {
    for (int kind = 0; kind < KIND_END; kind++)
        if (strlen(kind_name(kind)) == length && strncasecmp(name, kind_name(kind), length) == 0)
            return kind;
    return -1;
}

const char *cause_name(unsigned cause) {
    static const char *const names[CAUSE_END] = {
        NULL,           "shape-record", "before",      "after",        "inside", "pointer",
        "read",         "write",        "free",        "device-wrote", "copied", "host-limit",
        "device-limit", "host-full",    "device-full", "injected",     "wrap"};
    return cause < CAUSE_END ? names[cause] : NULL;
}

const char *level_name(unsigned level) {
    static const char *const names[LEVEL_END] = {LEVEL_NAMES};
    return level < LEVEL_END ? names[level] : "unknown";
}

/* The length of the UTF-8 character at `text`, or 0 for a control or a broken one. mbrtowc would
 * depend on the host program's locale. */
static int printable_length(const unsigned char *text) {
    if (text[0] < 0x80)
        return text[0] >= ' ' && text[0] != 0x7F;
    int length = text[0] >= 0xF8 ? 0 : text[0] >= 0xF0 ? 4 : text[0] >= 0xE0 ? 3 : 2;
    uint32_t code = text[0] & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3FU);
    }
    static const uint32_t least[] = {0, 0, 0xA0, 0x800, 0x10000};
    bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return text[0] >= 0xC0 && code >= least[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

void describe_text(FILE *out, const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int length = printable_length(at);
        if (length)
            fwrite(at, 1, (size_t)length, out);
        else
            fprintf(out, "\\x%02x", *at);
        at += length ? length : 1;
    }
}

void describe_bytes(FILE *out, uint64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024) {
        fprintf(out, "%" PRIu64 " byte%s", bytes, bytes == 1 ? "" : "s");
        return;
    }
    int unit = (63 - __builtin_clzll(bytes)) / 10;
    fprintf(out, "%.1f %s", (double)bytes / (double)((uint64_t)1 << 10 * unit), units[unit - 1]);
}

void describe_name(FILE *out, const struct glossary *glossary, const char *before,
                   uint64_t number) {
    const char *name = glossary->find(glossary->context, number, ENTRY_NAME);
    if (!name)
        return;
    fprintf(out, "%s\"", before);
    describe_text(out, name);
    fputc('"', out);
}

void describe_type(FILE *out, const struct glossary *glossary, uint64_t layout_number,
                   uint64_t label) {
    const struct layout *layout = glossary->find(glossary->context, layout_number, ENTRY_LAYOUT);
    if (layout)
        fprintf(out, " %s%s", dtype_name((ftr_dtype)layout->dtype),
                SHAPE_TEXT((int)layout->rank, layout->sizes));
    describe_name(out, glossary, " ", label);
}

void describe_event(FILE *out, const struct glossary *glossary, unsigned kind,
                    const uint64_t *arguments) {
    fputs(event_name(kind), out);
    if (event_names_array(kind))
        fprintf(out, " array %" PRIu64, arguments[0]);
    switch (kind) {
    case EVENT_CREATE:
        describe_type(out, glossary, arguments[1], 0);
        fputs(", ", out);
        describe_bytes(out, arguments[2]);
        fputs(arguments[3] & FTR_HOOK_BORROWED ? ", wrapped" : "", out);
        fputs(arguments[3] & FTR_HOOK_CONSTANT ? ", constant" : "", out);
        describe_name(out, glossary, ", by op ", arguments[4]);
        break;
    case EVENT_VIEW:
        describe_type(out, glossary, arguments[1], 0);
        fprintf(out, " of array %" PRIu64, arguments[2]);
        break;
    case EVENT_LABEL:
        describe_name(out, glossary, " ", arguments[1]);
        break;
    case EVENT_UPLOAD:
    case EVENT_DOWNLOAD:
        fputs(", ", out);
        describe_bytes(out, arguments[1]);
        break;
    case EVENT_INPUT:
    case EVENT_OUTPUT:
        fprintf(out, " as %s %" PRIu64, event_name(kind), arguments[2]);
        describe_name(out, glossary, " of op ", arguments[1]);
        break;
    case EVENT_MUTATION:
        describe_name(out, glossary, " by op ", arguments[1]);
        break;
    case EVENT_OP_BEGIN:
    case EVENT_OP_END:
        describe_name(out, glossary, " ", arguments[0]);
        break;
    case EVENT_STEP:
        fprintf(out, " %" PRIu64 " ends", arguments[0]);
        break;
    default:
        break;
    }
}
