/* A finding's message. The reader calls this too, so no field is trusted. */
#include "formulas/text.h"
#include "trace/describe.h"

struct wording {
    FILE *out;
    const struct glossary *glossary;
    const struct finding *finding;
    const struct finding_site *site;
    const struct layout *layout; /* or NULL */
};

static void say(const struct wording *w, const char *text) {
    fputs(text, w->out);
}

static void say_op_or(const struct wording *w, uint32_t op, const char *otherwise) {
    if (w->glossary->find(w->glossary->context, op, ENTRY_NAME))
        describe_name(w->out, w->glossary, "op ", op);
    else
        say(w, otherwise);
}

static void say_operand(const struct wording *w, int32_t operand) {
    fprintf(w->out, "its %s %" PRId32, operand >= OPERAND_OUTPUT ? "output" : "input",
            operand % OPERAND_OUTPUT);
}

static void say_array(const struct wording *w) {
    if (w->site->operand >= 0)
        say_operand(w, w->site->operand);
    else if (w->finding->array)
        fprintf(w->out, "array %" PRIu64, w->finding->array);
    else
        say(w, "memory outside every array");
}

static void say_index(const struct wording *w, const char *before, int64_t element) {
    int64_t index[FTR_MAX_RANK] = {0};
    layout_index(w->layout, element, index);
    fprintf(w->out, "%s%s", before, SHAPE_TEXT((int)w->layout->rank, index));
}

static bool knows(const struct wording *w, unsigned what) {
    return w->layout && w->finding->knows & what;
}

/* "element [1, 2] of its input 0"; `otherwise` goes before the array if no element is known. */
static void say_element_of_array(const struct wording *w, const char *otherwise) {
    if (knows(w, KNOWS_ELEMENT)) {
        say_index(w, "element ", w->finding->element);
        say(w, " of ");
    } else if (knows(w, KNOWS_BLOCK)) {
        say_index(w, "something from element ", w->finding->element);
        say_index(w, " to ", w->finding->last_element);
        say(w, " of ");
    } else if (w->finding->array) {
        say(w, otherwise);
    }
    say_array(w);
}

/* "3 elements of its output 0", or the one element. */
static void say_elements_of_array(const struct wording *w) {
    if (w->finding->changed <= 1) {
        say_element_of_array(w, "");
        return;
    }
    fprintf(w->out, "%" PRId64 " elements of ", w->finding->changed);
    say_array(w);
}

static void say_span(const struct wording *w) {
    if (w->finding->changed <= 1 || !knows(w, KNOWS_ELEMENT))
        return;
    say_index(w, ", from ", w->finding->element);
    say_index(w, " to ", w->finding->last_element);
}

static void say_value(const struct wording *w, const char *before, uint64_t value) {
    char text[ELEMENT_TEXT_SIZE];
    fprintf(w->out, "%s%s", before, element_text(text, (ftr_dtype)w->layout->dtype, &value));
}

static void say_count_changed(const struct wording *w) {
    if (w->finding->changed > 1)
        fprintf(w->out, " (%" PRId64 " elements changed)", w->finding->changed);
}

static void say_access(const struct wording *w) {
    say_op_or(w, w->site->op, "code holding a pointer");
    say(w, w->site->evidence == EVIDENCE_LOAD ? " loaded from " : " stored to ");
}

static void word_mutation(const struct wording *w) {
    const struct finding *finding = w->finding;
    if (w->site->cause == CAUSE_SHAPE_RECORD) {
        say_access(w);
        say(w, "the shape record that all arrays of");
        describe_type(w->out, w->glossary, finding->layout, 0);
        say(w, " share; the store was undone");
        return;
    }
    say_op_or(w, w->site->op, w->site->operand < 0 ? "code holding a read pointer" : "an op");
    say(w, w->site->evidence == EVIDENCE_STORE ? " stored to " : " changed ");
    say_element_of_array(w, "the buffer of ");
    if (knows(w, KNOWS_OLD)) {
        bool changed = knows(w, KNOWS_NEW) && finding->old_value != finding->new_value;
        say_value(w, changed ? ": " : ", which held ", finding->old_value);
        if (changed)
            say_value(w, " became ", finding->new_value);
        else if (knows(w, KNOWS_NEW))
            say(w, " before and after");
        say_count_changed(w);
    }
    if (finding->knows & KNOWS_OTHER_SUSPECT)
        say(w, "; or else another thread's op did, which had that input at the same time");
}

static void word_bounds(const struct wording *w) {
    say_access(w);
    if (knows(w, KNOWS_ELEMENT))
        fprintf(w->out, "data[%" PRId64 "] of ", w->finding->element);
    else if (w->finding->array)
        say(w, "memory near ");
    say_array(w);
    if (w->finding->array)
        say(w, w->site->cause == CAUSE_BEFORE  ? ", before the start of the buffer"
               : w->site->cause == CAUSE_AFTER ? ", past the end of the buffer"
                                               : ", inside the buffer but outside the view");
    say_count_changed(w);
    if (w->finding->knows & KNOWS_OTHER_SUSPECT)
        say(w, "; or else another op did, which was writing that buffer at the same time");
}

static void word_use_after_free(const struct wording *w) {
    if (w->site->cause == CAUSE_POINTER) {
        say_access(w);
        say_element_of_array(w, "");
    } else {
        say_array(w);
        say(w, w->site->cause == CAUSE_WRAP ? " was used through a wrap" : " was used");
        describe_name(w->out, w->glossary, " by op ", w->site->op);
    }
    say(w, " after it was freed");
    say_count_changed(w);
}

static void word_double_free(const struct wording *w) {
    say_array(w);
    say(w, " was freed a second time");
}

static void word_race(const struct wording *w) {
    const struct finding_site *site = w->site;
    say_op_or(w, site->op, "one thread");
    say(w, site->cause == CAUSE_FREE    ? " freed "
           : site->cause == CAUSE_WRITE ? (site->op ? " wrote " : " took a pointer to write ")
                                        : (site->op ? " read " : " took a pointer to read "));
    say_element_of_array(w, "");
    say(w, " while ");
    say_op_or(w, site->other_op, "an op");
    say(w, w->finding->knows & KNOWS_OTHER_WRITES ? " was writing it" : " was reading it");
    say(w, " on another thread, as ");
    say_operand(w, site->other_operand);
}

static void word_stale_copy(const struct wording *w) {
    say_access(w);
    say_element_of_array(w, "");
    say(w, " on the host after ");
    if (w->site->cause == CAUSE_DEVICE_WROTE) {
        say_op_or(w, w->site->other_op, "an op");
        say(w, " wrote to the array on the device");
    } else {
        say(w, "it was copied to or from the device, which will not see the store");
    }
}

static void word_overlap(const struct wording *w) {
    say_op_or(w, w->site->op, "an op");
    say(w, " was refused: ");
    say_element_of_array(w, "");
    if (w->site->other_operand < 0) {
        say(w, " holds some element twice, as a broadcast view does");
        return;
    }
    say(w, " is also in ");
    say_operand(w, w->site->other_operand);
}

static void word_uninitialized(const struct wording *w) {
    say_op_or(w, w->site->op, "an op");
    say(w, " read ");
    say_elements_of_array(w);
    say(w, " that nothing had written");
    say_span(w);
}

static void word_unwritten(const struct wording *w) {
    say_op_or(w, w->site->op, "an op");
    say(w, " left ");
    say_elements_of_array(w);
    say(w, " unwritten");
    say_span(w);
    if (w->finding->knows & KNOWS_ALL)
        say(w, "; or else it adds to what that output holds, and must list it in partial_outputs");
}

static void word_non_finite(const struct wording *w) {
    say_op_or(w, w->site->op, "an op");
    if (knows(w, KNOWS_NEW))
        say_value(w, " made ", w->finding->new_value);
    say(w, " from finite inputs, at ");
    say_element_of_array(w, "");
    if (w->finding->changed > 1)
        fprintf(w->out, " (%" PRId64 " elements are not finite)", w->finding->changed);
}

static void word_memory(const struct wording *w) {
    const struct finding *finding = w->finding;
    unsigned cause = w->site->cause;
    bool on_device = cause == CAUSE_DEVICE_LIMIT || cause == CAUSE_DEVICE_FULL;
    if (cause == CAUSE_INJECTED)
        fprintf(w->out, "allocation %" PRIu64 ", of ", finding->memory.limit);
    else
        say(w, on_device ? "no device memory for " : "no host memory for ");
    describe_bytes(w->out, finding->bytes);
    describe_name(w->out, w->glossary, " in op ", w->site->op);
    if (cause == CAUSE_INJECTED)
        say(w, ", failed as FUNCTRACE_FAIL_ALLOCATION asks");
    if (cause != CAUSE_HOST_LIMIT && cause != CAUSE_DEVICE_LIMIT)
        return;
    say(w, ": arrays hold ");
    describe_bytes(w->out, finding->memory.in_use);
    say(w, on_device ? " and FUNCTRACE_DEVICE_LIMIT is " : " and FUNCTRACE_HOST_LIMIT is ");
    describe_bytes(w->out, finding->memory.limit);
}

static void word_crash(const struct wording *w) {
    const struct finding *finding = w->finding;
    const char *signal = sigabbrev_np((int)finding->crash.signal);
    if (finding->knows & KNOWS_ELSEWHERE)
        say(w, "a thread");
    else
        say_op_or(w, w->site->op, "the program");
    fprintf(w->out, " crashed with SIG%s", signal ? signal : "?");
    if (finding->knows & KNOWS_ADDRESS)
        fprintf(w->out, " at address 0x%" PRIx64, finding->crash.address);
    say(w, finding->knows & KNOWS_STACK ? ", likely a stack overflow" : "");
    if (finding->array) {
        say(w, ", ");
        if (w->site->cause != CAUSE_INSIDE)
            describe_bytes(w->out, finding->crash.distance);
        say(w, w->site->cause == CAUSE_BEFORE  ? " before the start of "
               : w->site->cause == CAUSE_AFTER ? " past the end of "
                                               : "inside ");
        say_array(w);
        say(w, w->site->freed ? ", which was freed" : "");
    }
    if (finding->knows & KNOWS_ELSEWHERE) {
        describe_name(w->out, w->glossary, ", while op ", w->site->op);
        say(w, " was in flight on another");
    }
}

void describe_finding(FILE *out, const struct glossary *glossary, const struct finding *finding) {
    static void (*const words[KIND_END])(const struct wording *) = {
        [KIND_CRASH] = word_crash,
        [KIND_INPUT_MUTATED] = word_mutation,
        [KIND_OUT_OF_BOUNDS] = word_bounds,
        [KIND_USE_AFTER_FREE] = word_use_after_free,
        [KIND_DOUBLE_FREE] = word_double_free,
        [KIND_RACE] = word_race,
        [KIND_STALE_COPY] = word_stale_copy,
        [KIND_OVERLAP] = word_overlap,
        [KIND_UNINITIALIZED_READ] = word_uninitialized,
        [KIND_UNWRITTEN_OUTPUT] = word_unwritten,
        [KIND_MEMORY_LIMIT] = word_memory,
        [KIND_NON_FINITE] = word_non_finite};
    if (finding->site.kind < KIND_END && words[finding->site.kind])
        words[finding->site.kind](
            &(struct wording){out, glossary, finding, &finding->site,
                              glossary->find(glossary->context, finding->layout, ENTRY_LAYOUT)});
}
