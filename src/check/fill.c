#include "check/fill.h"

#include "check/passes.h"
#include "check/patterns.h"
#include "trace/file.h"
#include "trace/findings.h"
#include "trace/options.h"

#include <stdlib.h>
#include <string.h>

enum { CERTAIN_BYTES = 8, SAMPLE = 64 };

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

/* An element, and what it was filled with. Begin with start_walk. */
struct walk {
    const struct operand *output;
    struct runs runs;
    int64_t size, index, offset, run_end;
    uint64_t pattern, value, fill;
};

static void start_walk(struct walk *walk, const struct call *call, const struct operand *output) {
    runs_begin(&walk->runs, output->layout);
    walk->output = output;
    walk->size = element_size(output->layout);
    walk->index = -1;
    walk->offset = walk->run_end = 0;
    walk->pattern = pattern_of(output, contents_of(call, output));
}

static bool step(struct walk *walk) {
    if ((walk->offset += walk->size) >= walk->run_end) {
        if (!runs_next(&walk->runs, &walk->offset))
            return false;
        walk->run_end = walk->offset + walk->runs.length;
    }
    walk->value = 0;
    copy_run(&walk->value, walk->output->first + walk->offset, walk->size);
    walk->fill =
        walk->pattern >> ++walk->index * walk->size % 8 * 8 & UINT64_MAX >> (64 - 8 * walk->size);
    return true;
}

static char *save(const struct operand *output) {
    struct runs runs;
    runs_begin(&runs, output->layout);
    char *old = malloc((size_t)(runs.count * runs.length) + 1), *to = old;
    for (int64_t offset; old && runs_next(&runs, &offset); to += runs.length)
        copy_run(to, output->first + offset, runs.length);
    return old;
}

static bool is_suppressed(struct thread *thread, const struct call *call,
                          const struct operand *output) {
    struct finding finding;
    finding_begin_in(&finding, KIND_UNWRITTEN_OUTPUT, thread, call, output);
    return finding_would_be_hidden(&finding);
}

/* The fill spoils the results of an op that reads its output, which nobody would hear of. */
void fill_begin(struct thread *thread, struct call *call, const struct operand *output,
                bool is_blank) {
    struct contents *contents = contents_of(call, output);
    if (!is_blank && !(contents->old = save(output)))
        return;
    contents->is_spared = !is_blank && !call->keeps_no_pointers &&
                          UNLIKELY(options.suppressions.count) &&
                          is_suppressed(thread, call, output);
    if (contents->is_spared)
        return;
    contents->is_filled = true;
    contents->random = next_random(thread->calls);
    pass_over(call, output, PASS_FILL, pattern_of(output, contents), 0);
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
    uint64_t *earlier = contents->survivors;
    contents->is_searched = true;
    contents->survivors = may_have_survivors(call, output, wants_short)
                              ? calloc((size_t)count_of(output) / 64 + 1, sizeof(uint64_t))
                              : NULL;
    struct walk walk;
    if (contents->survivors)
        for (start_walk(&walk, call, output); step(&walk);)
            if (walk.value == walk.fill && (!earlier || has_bit(earlier, walk.index)))
                contents->survivors[walk.index / 64] |= (uint64_t)1 << walk.index % 64;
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
            (!contents_of(call, at)->is_filled || contents_of(call, at)->is_second_run ||
             contents_of(call, at)->has_moved))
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

/* Whether a 4-byte value could pass for the fill: a NaN, or an integer that needs all its bytes. */
static bool looks_like_fill(ftr_dtype dtype, uint64_t value) {
    return dtype == FTR_F32 ? (value & 0x7FFFFFFF) > 0x7F800000 : (uint8_t)((value >> 24) + 1) > 1;
}

/* Among random bits, one element in 2^32 equals the fill. Among results that are nothing like it,
 * even one is no chance. Integers need a few results to go by. */
static bool survivors_stand_out(const struct call *call, const struct operand *output) {
    ftr_dtype dtype = (ftr_dtype)output->layout->dtype;
    int64_t results = 0;
    struct walk walk;
    if (dtype_size(dtype) != 4)
        return false;
    for (start_walk(&walk, call, output); step(&walk); results += walk.value != walk.fill)
        if ((walk.value == walk.fill) != looks_like_fill(dtype, walk.value))
            return false;
    return dtype == FTR_F32 || results >= 3;
}

/* An op that counts into an integer output leaves it just beside the fill, as chance does once in
 * 2^42 calls. A float's NaN it would leave as it was. */
static bool has_added_to_fill(const struct call *call, const struct operand *output) {
    int64_t size = element_size(output->layout), changed = 0;
    uint64_t reach = (uint64_t)2 << 2 * size, mask = UINT64_MAX >> (64 - 8 * size);
    struct walk walk;
    if (holds_floats(output) || size < 4 || call->keeps_no_pointers)
        return false;
    for (start_walk(&walk, call, output); step(&walk) && (walk.index < SAMPLE || !changed);
         changed += walk.value != walk.fill)
        if (((walk.value - walk.fill + reach) & mask) > 2 * reach)
            return false;
    return changed && (walk.index + 1) * size >= CERTAIN_BYTES;
}

static uint64_t old_value(const struct contents *contents, const struct walk *walk) {
    uint64_t value = 0;
    if (contents->old)
        copy_run(&value, contents->old + walk->index * walk->size, walk->size);
    return value;
}

/* Each survivor gets its old value; without a list of them, each element has the fill swapped for
 * it, which gives the sum that the op meant. */
static struct tally restore(const struct call *call, const struct operand *output) {
    const struct contents *contents = contents_of(call, output);
    struct tally restored = {0};
    struct walk walk;
    for (start_walk(&walk, call, output); step(&walk);) {
        if (contents->survivors && !has_bit(contents->survivors, walk.index))
            continue;
        uint64_t value = old_value(contents, &walk) + walk.value - walk.fill;
        copy_run(output->first + walk.offset, &value, walk.size);
        tally_add(&restored, walk.offset);
    }
    return restored;
}

/* Only to count what the suppression hides. */
static struct tally unchanged_elements(const struct call *call, const struct operand *output) {
    struct tally unchanged = {0};
    struct walk walk;
    for (start_walk(&walk, call, output); step(&walk);)
        if (walk.value == old_value(contents_of(call, output), &walk))
            tally_add(&unchanged, walk.offset);
    return unchanged;
}

static struct tally judge(const struct call *call, const struct operand *output,
                          bool kernel_succeeded) {
    struct contents *contents = contents_of(call, output);
    if (!contents->is_second_run && has_added_to_fill(call, output)) {
        free(contents->survivors);
        contents->survivors = NULL;
        return restore(call, output);
    }
    if (!contents->is_searched)
        search(call, output, contents->is_second_run);
    if (LIKELY(!contents->survivors))
        return (struct tally){0};
    bool all_count = contents->is_second_run || (!kernel_succeeded && holds_floats(output)) ||
                     survivors_stand_out(call, output);
    if (!all_count)
        short_survivors(output, contents->survivors, true);
    contents->after = NOT_SCANNED;
    return restore(call, output);
}

struct tally fill_end(struct call *call, const struct operand *output, bool kernel_succeeded) {
    struct contents *contents = contents_of(call, output);
    struct tally left = {0};
    if (contents->is_filled && !contents->has_moved)
        left = judge(call, output, kernel_succeeded);
    else if (contents->is_spared && !contents->has_moved)
        left = unchanged_elements(call, output);
    if (UNLIKELY(contents->survivors || contents->old)) {
        free(contents->survivors);
        free(contents->old);
    }
    return left;
}

void fill_report(struct thread *thread, struct call *call, const struct operand *output,
                 struct tally elements) {
    struct finding finding;
    finding_begin_in(&finding, KIND_UNWRITTEN_OUTPUT, thread, call, output);
    finding_set_elements(&finding, output->layout, elements);
    finding.knows |= elements.count == count_of(output) ? KNOWS_ALL : 0;
    finding_announce(thread, call, &finding);
}
