#include "check/fill.h"

#include "check/non_finite.h"
#include "check/passes.h"
#include "check/patterns.h"
#include "trace/file.h"

#include <stdlib.h>
#include <string.h>

enum { CERTAIN_BYTES = 8 };

/* SplitMix64, seeded by the clock. */
static uint64_t next_random(struct call_stack *calls) {
    if (UNLIKELY(!calls->random_state))
        calls->random_state = clock_ticks();
    uint64_t z = calls->random_state += 0x9E3779B97F4A7C15U;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
    z = (z ^ z >> 27) * 0x94D049BB133111EBU;
    return z ^ z >> 31;
}

static uint64_t pattern_of(const struct operand *output, const struct contents *contents) {
    return fill_pattern((ftr_dtype)output->layout->dtype, contents->random,
                        contents->is_second_run);
}

static int64_t count_of(const struct operand *output) {
    struct runs runs;
    runs_begin(&runs, output->layout);
    return runs.count * runs.length / element_size(output->layout);
}

static char *save(const struct operand *output) {
    struct runs runs;
    runs_begin(&runs, output->layout);
    char *old = malloc((size_t)(runs.count * runs.length) + 1), *to = old;
    for (int64_t offset; old && runs_next(&runs, &offset); to += runs.length)
        copy_run(to, output->first + offset, runs.length);
    return old;
}

void fill_begin(struct thread *thread, struct call *call, const struct operand *output,
                bool is_blank) {
    struct contents *contents = contents_of(call, output);
    if (!is_blank && !(contents->old = save(output)))
        return;
    contents->is_filled = true;
    contents->random = next_random(thread->calls);
    pass_over(call, output, PASS_FILL, pattern_of(output, contents), 0);
}

bool fill_survives_at(const struct call *call, const struct operand *output, const char *element) {
    const struct contents *contents = contents_of(call, output);
    int64_t size = element_size(output->layout);
    for (int64_t done = 0; contents->is_filled && done < 8; done += size)
        if (pattern_holds_at(element, (size_t)size,
                             pattern_continued(pattern_of(output, contents), done, element)))
            return true;
    return false;
}

static bool has_bit(const uint64_t *bits, int64_t index) {
    return bits[index / 64] >> index % 64 & 1;
}

/* Where only long runs count, wider pieces spare narrow integers the search by element. */
static bool may_have_survivors(const struct call *call, const struct operand *output,
                               bool wants_short) {
    int64_t size = element_size(output->layout);
    if (holds_floats(output) && is_finite_now(call, output))
        return false;
    bool is_one_run = output->layout->high - output->layout->low == count_of(output) * size;
    return pass_over(call, output, PASS_FIND_FILL, pattern_of(output, contents_of(call, output)),
                     size < 4 && is_one_run && !wants_short ? 4 : (int)size);
}

/* After a second run, only the elements that kept both patterns stay listed. */
static void search(const struct call *call, const struct operand *output, bool wants_short) {
    struct contents *contents = contents_of(call, output);
    uint64_t *earlier = contents->survivors, pattern = pattern_of(output, contents);
    contents->is_searched = true;
    contents->survivors = may_have_survivors(call, output, wants_short)
                              ? calloc((size_t)count_of(output) / 64 + 1, sizeof(uint64_t))
                              : NULL;
    int64_t size = element_size(output->layout), index = 0;
    struct runs runs;
    runs_begin(&runs, output->layout);
    for (int64_t offset; contents->survivors && runs_next(&runs, &offset);)
        for (int64_t at = offset; at < offset + runs.length; at += size, index++)
            if (pattern_holds_at(output->first + at, (size_t)size,
                                 pattern_continued(pattern, index * size, output->first + at)) &&
                (!earlier || has_bit(earlier, index)))
                contents->survivors[index / 64] |= (uint64_t)1 << index % 64;
    free(earlier);
}

/* Counts the survivors in runs too short to be sure of, and with `drop` takes them off the list. */
static int64_t short_survivors(const struct operand *output, uint64_t *survivors, bool drop) {
    int64_t count = count_of(output), least = CERTAIN_BYTES / element_size(output->layout),
            found = 0;
    for (int64_t start = 0, end; start < count; start = end + 1) {
        for (end = start; end < count && has_bit(survivors, end);)
            end++;
        found += end - start < least ? end - start : 0;
        for (int64_t index = start; drop && end - start < least && index < end; index++)
            survivors[index / 64] &= ~((uint64_t)1 << index % 64);
    }
    return found;
}

bool fill_prepare_second_run(struct call *call) {
    struct operand *end = call->operands + call->operand_count;
    bool is_needed = false;
    for (const struct operand *at = call->operands; at < end; at++)
        if (at->written &&
            (!contents_of(call, at)->is_filled || contents_of(call, at)->is_second_run))
            return false;
    for (const struct operand *at = call->operands; at < end; at++) {
        struct contents *contents = contents_of(call, at);
        if (contents->is_filled) {
            search(call, at, true);
            is_needed |= contents->survivors && short_survivors(at, contents->survivors, false);
        }
    }
    for (const struct operand *at = call->operands; is_needed && at < end; at++) {
        struct contents *contents = contents_of(call, at);
        if (!contents->survivors)
            continue;
        contents->is_second_run = true;
        contents->is_searched = false;
        contents->after = NOT_SCANNED;
        pass_over(call, at, PASS_FILL, pattern_of(at, contents), 0);
    }
    return is_needed;
}

/* Arithmetic on finite floats cannot make the fill's NaN, so there the short runs add up. */
static bool are_certain_together(const struct call *call, const struct operand *output) {
    for (int i = 0; i < call->input_count; i++)
        if (!holds_floats(&call->operands[i]))
            return false;
    return output->layout->dtype == FTR_F32 && call->input_count &&
           short_survivors(output, contents_of(call, output)->survivors, false) > 1 &&
           inputs_were_finite(call);
}

static struct tally restore(const struct operand *output, const struct contents *contents) {
    int64_t size = element_size(output->layout), index = 0;
    struct tally restored = {0};
    struct runs runs;
    runs_begin(&runs, output->layout);
    for (int64_t offset; runs_next(&runs, &offset);) {
        for (int64_t at = offset; at < offset + runs.length; at += size, index++) {
            if (!has_bit(contents->survivors, index))
                continue;
            memcpy(output->first + at, contents->old ? contents->old + index * size : (char[8]){0},
                   (size_t)size);
            tally_add(&restored, at);
        }
    }
    return restored;
}

struct tally fill_end(struct call *call, const struct operand *output, bool kernel_succeeded) {
    struct contents *contents = contents_of(call, output);
    struct tally restored = {0};
    if (!contents->is_filled)
        return restored;
    if (!contents->is_searched)
        search(call, output, !kernel_succeeded || contents->is_second_run);
    if (UNLIKELY(contents->survivors)) {
        if (kernel_succeeded && !contents->is_second_run && !are_certain_together(call, output))
            short_survivors(output, contents->survivors, true);
        restored = restore(output, contents);
        contents->after = NOT_SCANNED;
        free(contents->survivors);
    }
    if (contents->old)
        free(contents->old);
    return restored;
}

void fill_report(struct thread *thread, struct call *call, const struct operand *output,
                 struct tally elements) {
    struct finding finding;
    finding_begin_in(&finding, KIND_UNWRITTEN_OUTPUT, thread, call, output);
    finding_set_elements(&finding, output->layout, elements);
    finding_announce(thread, call, &finding);
}
