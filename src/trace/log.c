/* FUNCTRACE_LOG: events on standard error as they happen. */
#include "trace/events.h"
#include "trace/journal.h"
#include "trace/notice.h"
#include "trace/stack.h"

#include <unistd.h>

static unsigned log_bit(enum event_kind kind) {
    if (kind == EVENT_INPUT || kind == EVENT_OUTPUT)
        return LOG_SHAPES;
    if (kind == EVENT_OP_BEGIN)
        return LOG_OPS;
    return event_names_array(kind) ? LOG_ARRAYS : 0;
}

static void print_context(FILE *out, const struct thread *thread) {
    fprintf(out, "functrace: [thread %u, step %u", thread->id, thread->context_step);
    if (thread->scope) {
        fputs(", ", out);
        describe_text(out, journal_find(thread->scope));
    }
    fputs("] ", out);
}

void log_attributes(const struct thread *thread, uint32_t op, const char *attributes) {
    struct notice line;
    FILE *out = notice_begin(&line);
    if (!out)
        return;
    print_context(out, thread);
    fputs("attributes", out);
    describe_name(out, &journal_glossary, " of op ", op);
    fputs(": ", out);
    describe_text(out, attributes);
    fputc('\n', out);
    notice_end(&line, STDERR_FILENO);
}

void log_event(const struct thread *thread, enum event_kind kind, uint32_t stack,
               const uint64_t *arguments) {
    struct notice line;
    FILE *out = options.log & log_bit(kind) ? notice_begin(&line) : NULL;
    if (!out)
        return;
    print_context(out, thread);
    describe_event(out, &journal_glossary, kind, arguments);
    struct record record;
    bool operand = log_bit(kind) == LOG_SHAPES;
    if ((operand || kind == EVENT_FREE) && registry_copy(arguments[0], &record)) {
        fputc(':', out);
        describe_type(out, &journal_glossary, record.entry.layout, record.label);
    }
    fputc('\n', out);
    if (options.log & LOG_STACKS && !operand)
        stack_print_offsets(out, stack);
    notice_end(&line, STDERR_FILENO);
}
