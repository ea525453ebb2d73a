/* A known stack is a flat run of steps such as "the word at base + 88 is this return address".
 * Checking one needs no table look-ups and few dependent loads. Where the live stack differs
 * from a run, a hash of (step, what was found) leads to the run that continues from there. Each
 * step is safe to take, because it follows from the return addresses already matched. */
#include "trace/stack.h"

#include "trace/journal.h"
#include "trace/modules.h"
#include "trace/unwind.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

enum step_kind {
    STEP_MATCH,        /* the return address at base + offset is `value` */
    STEP_FOLLOW_MATCH, /* base = the rbp saved at base + offset; the return address above it */
    STEP_FOLLOW,       /* base = the rbp saved at base + offset */
    STEP_FOLLOW_KEPT,  /* base = the rbp that STEP_REALIGN kept */
    STEP_REALIGN,      /* keep the rbp at base; base = the CFA stored at base + offset */
    STEP_MODULE,       /* the last address still lies in module `value`, which dlclose could end */
    STEP_DONE,         /* the stack's number is `value` */
    STEP_UNWIND        /* only libunwind can go on */
};

struct step {
    int32_t offset;
    enum step_kind kind;
    uintptr_t value;
};

struct branch {
    const struct step *from;
    uintptr_t found;
    const struct step *_Atomic to; /* stored last */
};

/* Open addressing. An outgrown table is kept, since a reader may still be in it. */
struct branch_table {
    size_t mask, count;
    const struct branch_table *outgrown;
    struct branch slots[];
};

struct known_rule {
    uint64_t frame;
    struct frame_rule rule;
    UT_hash_handle hh;
};

pthread_mutex_t stack_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool can_unwind;
static const struct step root = {.offset = 8, .kind = STEP_MATCH};
static struct branch_table *_Atomic branches;
static struct known_rule *known_rules;

/* Scratch space for the stack being learnt. */
static uint64_t frames[MAX_FRAMES];
static struct step steps[4 * MAX_FRAMES + 1];

void stack_load_unwinder(void) {
    if (!can_unwind && unwind_load(&stack_lock))
        can_unwind = true;
}

void stack_hide_module(const void *address) {
    pthread_mutex_lock(&stack_lock);
    module_find((uintptr_t)address, true);
    pthread_mutex_unlock(&stack_lock);
}

__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t word_at(uintptr_t at) {
    return *(const uintptr_t *)at; /* NOLINT(clang-analyzer-core.NullDereference) */
}

static inline size_t branch_hash(const struct step *from, uintptr_t found) {
    return (((uintptr_t)from << 12 ^ found) * 0x9E3779B97F4A7C15U) >> 36;
}

static inline const struct step *branch_find(const struct step *from, uintptr_t found) {
    const struct branch_table *table = atomic_load_explicit(&branches, memory_order_acquire);
    if (UNLIKELY(!table))
        return NULL;
    for (size_t i = branch_hash(from, found);; i++) {
        const struct branch *branch = &table->slots[i & table->mask];
        const struct step *to = atomic_load_explicit(&branch->to, memory_order_acquire);
        if (!to || (branch->from == from && branch->found == found))
            return to;
    }
}

static void branch_put(struct branch_table *table, const struct step *from, uintptr_t found,
                       const struct step *to) {
    size_t i = branch_hash(from, found);
    while (table->slots[i & table->mask].to)
        i++;
    struct branch *branch = &table->slots[i & table->mask];
    branch->from = from;
    branch->found = found;
    branch->to = to;
    table->count++;
}

static bool make_room_for_branch(void) {
    struct branch_table *old = branches;
    if (old && old->count < old->mask / 4)
        return true;
    size_t slots = old ? 2 * (old->mask + 1) : 1024, size = slots * sizeof(struct branch);
    struct branch_table *table = journal_spend(size) ? calloc(1, sizeof *table + size) : NULL;
    if (!table)
        return false;
    table->mask = slots - 1;
    table->outgrown = old;
    for (size_t i = 0; old && i <= old->mask; i++)
        if (old->slots[i].to)
            branch_put(table, old->slots[i].from, old->slots[i].found, old->slots[i].to);
    branches = table;
    return true;
}

/* Adds the part of the scratch steps that no run has yet. */
static void remember_steps(int count) {
    const struct step *known = &root;
    for (int i = 0; i + 1 < count; i++) {
        const struct step *next =
            known->value == steps[i].value ? known + 1 : branch_find(known, steps[i].value);
        if (!next) {
            size_t size = (size_t)(count - i - 1) * sizeof *steps;
            struct step *run = make_room_for_branch() && journal_spend(size) ? malloc(size) : NULL;
            if (run)
                branch_put(branches, known, steps[i].value, memcpy(run, &steps[i + 1], size));
            return; /* NOLINT(clang-analyzer-unix.Malloc): the table has it */
        }
        known = next;
    }
}

static uint64_t frame_at(const struct module *module, uintptr_t address) {
    if (!module || !module->number)
        return 0;
    return (uint64_t)module->number << FRAME_OFFSET_BITS | frame_offset(address - module->bias);
}

static struct frame_rule rule_for(uint64_t frame, uintptr_t pc, uintptr_t sp) {
    if (!frame)
        return (struct frame_rule){.kind = FRAME_OTHER};
    struct known_rule *known;
    HASH_FIND(hh, known_rules, &frame, sizeof frame, known);
    if (known)
        return known->rule;
    struct frame_rule rule = unwind_learn_rule(pc, sp);
    if ((known = malloc(sizeof *known))) {
        *known = (struct known_rule){.frame = frame, .rule = rule};
        HASH_ADD(hh, known_rules, frame, sizeof frame, known);
        if (!known->hh.tbl)
            free(known);
    }
    return rule;
}

static uint32_t intern_frames(int count) {
    return count ? journal_intern(ENTRY_STACK, frames, (size_t)count * sizeof *frames) : 0;
}

static uint32_t unwind_and_intern(const ucontext_t *context, bool faulted) {
    int count = unwind_walk(context, faulted, frames, MAX_FRAMES);
    for (int i = 0; i < count; i++)
        frames[i] = frame_at(module_find(frames[i], false), frames[i]);
    return intern_frames(count);
}

static uint32_t unwind_from_frame(uintptr_t base) {
    static ucontext_t context;
    context.uc_mcontext.gregs[REG_RBP] = (greg_t)word_at(base);
    context.uc_mcontext.gregs[REG_RIP] = (greg_t)word_at(base + 8);
    context.uc_mcontext.gregs[REG_RSP] = (greg_t)base + 16;
    return unwind_and_intern(&context, false);
}

/* A walk that writes down its steps. */
struct walk {
    uintptr_t base, sp;
    uintptr_t bp_at; /* where the current frame's rbp was saved */
    bool bp_kept;    /* that place was left behind by STEP_REALIGN */
    int step_count;
};

static void note_step(struct walk *walk, enum step_kind kind, uintptr_t offset, uintptr_t value) {
    steps[walk->step_count++] = (struct step){(int32_t)offset, kind, value};
}

/* Moves to the caller's frame and returns the address that it resumes at. */
static uintptr_t leave_frame(struct walk *walk, struct frame_rule rule) {
    if (rule.kind == FRAME_FIXED) {
        walk->sp += (uintptr_t)rule.offset;
        if (rule.saved_bp) {
            walk->bp_at = walk->sp + (uintptr_t)rule.saved_bp;
            walk->bp_kept = false;
        }
    } else {
        uintptr_t bp = word_at(walk->bp_at), offset = walk->bp_at - walk->base;
        bool fused = rule.kind == FRAME_POINTER && !walk->bp_kept;
        note_step(walk,
                  fused           ? STEP_FOLLOW_MATCH
                  : walk->bp_kept ? STEP_FOLLOW_KEPT
                                  : STEP_FOLLOW,
                  offset, fused ? word_at(bp + 8) : 0);
        walk->base = walk->bp_at = bp;
        walk->sp = bp + 16;
        walk->bp_kept = rule.kind == FRAME_REALIGNED;
        if (fused)
            return word_at(bp + 8);
        if (rule.kind == FRAME_REALIGNED) {
            note_step(walk, STEP_REALIGN, (uintptr_t)rule.offset, 0);
            walk->base = walk->sp = word_at(bp + (uintptr_t)rule.offset);
        }
    }
    note_step(walk, STEP_MATCH, walk->sp - 8 - walk->base, word_at(walk->sp - 8));
    return word_at(walk->sp - 8);
}

static void note_module(struct walk *walk, const struct module *module) {
    for (int i = 0; i < walk->step_count; i++)
        if (module && steps[i].kind == STEP_MODULE && steps[i].value == (uintptr_t)module)
            return;
    note_step(walk, STEP_MODULE, 0, (uintptr_t)module);
}

static uint32_t learn(uintptr_t base) {
    struct walk walk = {.base = base, .sp = base + 16, .bp_at = base};
    uintptr_t pc = word_at(base + 8);
    note_step(&walk, STEP_MATCH, 8, pc);
    for (int count = 1;; count++) {
        const struct module *module = module_find(pc - 1, false);
        if (!module || !module->permanent)
            note_module(&walk, module);
        frames[count - 1] = frame_at(module, pc - 1);
        struct frame_rule rule = rule_for(frames[count - 1], pc, walk.sp);
        if (rule.kind == FRAME_OTHER) {
            note_step(&walk, STEP_UNWIND, 0, 0);
            remember_steps(walk.step_count);
            return unwind_from_frame(base);
        }
        if (rule.kind == FRAME_OUTERMOST || count == MAX_FRAMES) {
            uint32_t stack = intern_frames(count);
            note_step(&walk, STEP_DONE, 0, stack);
            remember_steps(walk.step_count);
            return stack;
        }
        pc = leave_frame(&walk, rule);
    }
}

__attribute__((noinline)) static uint32_t capture_slowly(uint32_t (*how)(uintptr_t base),
                                                         const void *frame_address) {
    if (!can_unwind)
        return 0;
    int saved_errno = errno;
    pthread_mutex_lock(&stack_lock);
    uint32_t stack = how((uintptr_t)frame_address);
    pthread_mutex_unlock(&stack_lock);
    errno = saved_errno;
    return stack;
}

uint32_t stack_capture(const void *frame_address) {
    uintptr_t base = (uintptr_t)frame_address, kept_bp = 0, pc = word_at(base + 8);
    const struct step *step = branch_find(&root, pc);
    while (LIKELY(step)) {
        uintptr_t found;
        if (LIKELY(step->kind == STEP_MATCH)) {
            found = pc = word_at(base + (uintptr_t)step->offset);
        } else if (LIKELY(step->kind == STEP_FOLLOW_MATCH)) {
            base = word_at(base + (uintptr_t)step->offset);
            found = pc = word_at(base + 8);
        } else if (LIKELY(step->kind == STEP_DONE)) {
            return (uint32_t)step->value;
        } else if (step->kind == STEP_MODULE) {
            found = (uintptr_t)module_find_known(pc - 1, (const struct module *)step->value);
        } else if (step->kind == STEP_UNWIND) {
            return capture_slowly(unwind_from_frame, frame_address);
        } else {
            uintptr_t next =
                step->kind == STEP_FOLLOW_KEPT ? kept_bp : word_at(base + (uintptr_t)step->offset);
            if (step->kind == STEP_REALIGN)
                kept_bp = word_at(base);
            base = next;
            found = 0;
        }
        step = LIKELY(found == step->value) ? step + 1 : branch_find(step, found);
    }
    return capture_slowly(learn, frame_address);
}

uint32_t stack_capture_fault(const ucontext_t *context) {
    if (!can_unwind)
        return 0;
    pthread_mutex_lock(&stack_lock);
    uint32_t stack = unwind_and_intern(context, true);
    pthread_mutex_unlock(&stack_lock);
    return stack;
}

uint32_t stack_outwards_of(uint32_t stack, uintptr_t return_address) {
    const uint64_t *stored = journal_find(stack);
    size_t count = stored ? journal_payload_size(stored) / sizeof *stored : 0, first = 0;
    uint64_t wanted = frame_at(module_find_known(return_address - 1, NULL), return_address - 1);
    while (first < count && stored[first] != wanted)
        first++;
    if (first == count) /* then leave out only the tracer's own frames */
        for (first = 0; first < count && frame_module(stored[first]) == frame_module(stored[0]);)
            first++;
    return first < count
               ? journal_intern(ENTRY_STACK, stored + first, (count - first) * sizeof *stored)
               : 0;
}

int ftr_stack_frames(uint32_t stack, ftr_frame *result, int capacity) {
    const uint64_t *stored = journal_glossary.find(NULL, stack, ENTRY_STACK);
    int count = 0;
    for (size_t i = 0; stored && i < journal_payload_size(stored) / sizeof *stored; i++) {
        const struct module_entry *module = journal_find(frame_module(stored[i]));
        if (module && module->hidden)
            continue;
        if (result && count < capacity)
            result[count] = (ftr_frame){module ? module->path : NULL, frame_offset(stored[i])};
        count++;
    }
    return count;
}

void stack_print_offsets(FILE *out, uint32_t stack) {
    enum { SHOWN = 32 };
    ftr_frame shown[SHOWN];
    int count = ftr_stack_frames(stack, shown, SHOWN);
    for (int i = 0; i < count && i < SHOWN; i++) {
        fputs("    ", out);
        describe_text(out, shown[i].module ? shown[i].module : "?");
        fprintf(out, "+0x%" PRIx64 "\n", shown[i].offset);
    }
    if (count > SHOWN)
        fprintf(out, "    and %d more\n", count - SHOWN);
}
