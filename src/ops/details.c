/* What the tracer asks to know about a call beyond its operands: for the log, and to save it. */
#include "formulas/text.h"
#include "ops/reproducer.h"

#include <errno.h>

static void print_value(FILE *out, const ftr_attr *attr) {
    char text[ELEMENT_TEXT_SIZE];
    if (attr->type == FTR_ATTR_INTS) {
        fputc('[', out);
        for (int i = 0; i < attr->count; i++)
            fprintf(out, "%s%" PRId64, i ? ", " : "", attr->ints[i]);
        fputc(']', out);
    } else if (attr->type == FTR_ATTR_DTYPE) {
        fputs(attr->integer ? dtype_name((ftr_dtype)attr->integer) : "unset", out);
    } else if (attr->type == FTR_ATTR_BOOL) {
        fputs(attr->integer ? "true" : "false", out);
    } else if (attr->type == FTR_ATTR_REAL) {
        fputs(element_text(text, FTR_F64, &attr->real), out);
    } else {
        fprintf(out, "%" PRId64, attr->integer);
    }
}

static char *attributes_text(const struct execution *run) {
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    for (int i = 0; i < run->op->attr_count; i++) {
        fprintf(out, "%s%s=", i ? ", " : "", run->call.attrs[i].name);
        print_value(out, &run->call.attrs[i]);
    }
    fclose(out);
    return text;
}

static bool is_the_chosen_call(const struct execution *run) {
    static _Atomic uint64_t calls;
    return names_match(run->call.op->name, settings.chosen_op) && ++calls == settings.chosen_call;
}

void details_gather(struct execution *run, bool will_run) {
    int saved_errno = errno;
    ftr_hook_details *details = run->details = calloc(1, sizeof *details);
    run->has_allocated = true;
    bool chosen = settings.chosen_call && will_run && is_the_chosen_call(run);
    if (details && settings.logs_attributes && run->op->attr_count)
        details->attributes = attributes_text(run);
    if (details && (chosen || ftr_hook_wants_reproducer()))
        reproducer_capture(run, details);
    if (details && chosen)
        ftr_hook_save_reproducer(details, run->name);
    errno = saved_errno;
}

void details_free(ftr_hook_details *details) {
    if (!details)
        return;
    for (int i = 0; i < details->file_count; i++)
        free(details->files[i].bytes);
    free(details->files);
    free(details->attributes);
    free(details);
}
