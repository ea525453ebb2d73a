/* The trace file, as docs/trace-format.md describes it. The writer and the reader share this. */
#pragma once

#include "formulas/geometry.h"
#include "registry/record.h"

#define TRACE_MAGIC "FTRTRACE"
#define TRACE_SUFFIX ".ftr"
/* `functrace run` sets this to a number that marks the traces of its own run. */
#define RUN_VARIABLE "FUNCTRACE_RUN_ID"

/* The verb through which the tracer asks the command what takes symbols to know. */
#define ANSWER_VERB "answer"

enum { TRACE_VERSION = 1, TRACE_PAGE = 4096 };
enum { EXIT_FINDINGS = 23, EXIT_TOOL_FAILED = 125 };

enum level { LEVEL_OFF, LEVEL_LEAKS, LEVEL_TRACE, LEVEL_CHECK, LEVEL_FULL, LEVEL_END };
#define LEVEL_NAMES "off", "leaks", "trace", "check", "full"

/* The worst first. */
enum finding_kind {
    KIND_CRASH,
    KIND_INPUT_MUTATED,
    KIND_OUT_OF_BOUNDS,
    KIND_USE_AFTER_FREE,
    KIND_DOUBLE_FREE,
    KIND_RACE,
    KIND_STALE_COPY,
    KIND_OVERLAP,
    KIND_UNINITIALIZED_READ,
    KIND_UNWRITTEN_OUTPUT,
    KIND_MEMORY_LIMIT,
    KIND_LEAK,
    KIND_NON_FINITE,
    KIND_GROWTH,
    KIND_PINNED_BUFFER,
    KIND_END
};
#define KIND_NAMES                                                                                 \
    "crash", "input-mutated", "out-of-bounds", "use-after-free", "double-free", "race",            \
        "stale-copy", "overlap", "uninitialized-read", "unwritten-output", "memory-limit", "leak", \
        "non-finite", "growth", "pinned-buffer"

/* The reader works these out, from the records and the samples. */
static inline bool kind_is_derived(unsigned kind) {
    return kind == KIND_LEAK || kind >= KIND_GROWTH;
}

enum {
    TRACE_EXITED = 1 << 0,
    TRACE_FORKED = 1 << 1,
    TRACE_WRITE_FAILED = 1 << 2, /* the file could not grow, so part of the run is missing */
    TRACE_TABLES_FULL = 1 << 3,  /* later stacks, names and layouts are unknown */
    TRACE_CRASHED = 1 << 4,      /* the process is ending by a signal, and reports for itself */
    TRACE_NO_ARENA = 1 << 5,     /* some buffers could not get guarded memory */
    TRACE_PACKED = 1 << 6
};

struct trace_header {
    char magic[8];
    uint32_t version;
    _Atomic uint32_t flags;
    uint32_t pid, level;
    uint32_t checks; /* a bit for each finding_kind */
    _Atomic uint32_t step;
    uint64_t run;
    int64_t start_seconds; /* since 1970 */
    uint64_t start_ticks;
    _Atomic uint64_t ticks_per_second;
    _Atomic uint64_t events_dropped; /* in bytes */
    _Atomic uint64_t size;           /* of the file, to tell when it was cut short */
    char command[256];
    /* Apart from `step`, which every event reads. Each thread holds back a share of the total. */
    _Atomic int64_t live_bytes;
    char host[68];
    int32_t rank; /* in a parallel job, or -1 */
};

/* ---- Extents: the rest of the file, each a whole number of pages ---------------------------*/

enum extent_kind { EXTENT_RECORDS = 1, EXTENT_JOURNAL, EXTENT_THREAD, EXTENT_EVENTS };

/* Added to a kind: a Zstandard frame of `used` bytes follows, and the size is a multiple of 8. */
enum { EXTENT_PACKED = 0x100, MAX_UNPACKED_BYTES = 1 << 20 };

struct extent {
    uint32_t kind;
    uint32_t first_slot;   /* of records */
    uint64_t size;         /* with this header */
    _Atomic uint64_t used; /* bytes of whole journal entries */
    struct in_flight {     /* of a thread: its innermost op, if `op` or `stack` is set */
        uint32_t op, stack, thread;
    } in_flight;
    uint8_t padding[92];
};
_Static_assert(sizeof(struct extent) == 128, "records follow on a cache line");

/* ---- The journal: interned values and findings ---------------------------------------------*/

enum entry_kind {
    ENTRY_NAME = 1,
    ENTRY_LAYOUT,
    ENTRY_MODULE,
    ENTRY_STACK,
    ENTRY_FINDING,
    ENTRY_RULE,
    ENTRY_LARGEST,
    ENTRY_FREE_SITE,
    ENTRY_TOTALS,
    ENTRY_SAMPLE,
    ENTRY_END
};

/* The payload follows, padded to 8 bytes. Entries are numbered from 1 in file order. */
struct entry {
    uint32_t kind, size;
};

struct layout {
    uint32_t dtype, rank;
    int64_t low, high; /* as in struct geometry */
    int64_t sizes[];   /* the shape, then the strides */
};

enum { MAX_BUILD_ID = 32 };

struct module_entry {
    uint32_t hidden; /* functrace's own */
    uint32_t build_id_size;
    uint8_t build_id[MAX_BUILD_ID];
    char path[];
};

/* A stack is frames, innermost first. Each is a module's number and an address in that module,
 * inside the instruction that calls or faults. */
enum { FRAME_OFFSET_BITS = 40, MAX_FRAMES = 1024 };

static inline uint32_t frame_module(uint64_t frame) {
    return (uint32_t)(frame >> FRAME_OFFSET_BITS);
}

static inline uint64_t frame_offset(uint64_t frame) {
    return frame & (((uint64_t)1 << FRAME_OFFSET_BITS) - 1);
}

enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_STORE, /* `at` is the instruction */
    EVIDENCE_HOST_COMPARED,
    EVIDENCE_DEVICE_COMPARED,
    EVIDENCE_CALL, /* `at` is where a kernel asked the library to write */
    EVIDENCE_LOAD, /* `at` is the instruction */
    EVIDENCE_FAULT /* the same */
};

/* Tells apart the ways in which one kind of finding comes about. */
enum cause {
    CAUSE_NONE,
    CAUSE_SHAPE_RECORD, /* input-mutated */
    CAUSE_BEFORE,       /* out-of-bounds, and a crash: where, from the buffer */
    CAUSE_AFTER,
    CAUSE_INSIDE,
    CAUSE_POINTER, /* use-after-free, other than of an id */
    CAUSE_READ,    /* race: what the later call does */
    CAUSE_WRITE,
    CAUSE_FREE,
    CAUSE_DEVICE_WROTE, /* stale-copy */
    CAUSE_COPIED,
    CAUSE_HOST_LIMIT, /* memory-limit */
    CAUSE_DEVICE_LIMIT,
    CAUSE_HOST_FULL,
    CAUSE_DEVICE_FULL,
    CAUSE_INJECTED,
    CAUSE_WRAP, /* use-after-free */
    CAUSE_END
};

enum {
    KNOWS_ELEMENT = 1,
    KNOWS_BLOCK = 2,
    KNOWS_OLD = 4,
    KNOWS_NEW = 8,
    KNOWS_OTHER_SUSPECT = 16,
    KNOWS_OTHER_WRITES = 32, /* race: the earlier call writes */
    KNOWS_ALL = 64,          /* unwritten-output: of every element */
    KNOWS_ADDRESS = 128,     /* crash */
    KNOWS_ELSEWHERE = 256,   /* crash: the op is another thread's */
    KNOWS_HANDLER = 512,     /* crash: the program's own handler has it, and may yet recover */
    KNOWS_STACK = 1024,      /* crash: the address is beside the stack pointer */
    KNOWS_ON_DEVICE = 2048   /* the array has a copy on one */
};

/* An operand is an input's index, an output's index plus OPERAND_OUTPUT, or this. */
enum { NO_OPERAND = -1, OPERAND_OUTPUT = 1 << 16 };

/* Findings that agree in all of this are one finding. The `other` fields are of a second party:
 * the earlier call of a race, the device op, the last writer, or the operand that overlaps. */
struct finding_site {
    uint32_t kind, evidence, cause;
    uint32_t is_warning;
    uint32_t op, other_op;
    int32_t operand, other_operand;
    uint32_t at, call, created, freed, other;
    uint32_t named_by; /* the suppression that matches the op or the label */
};

/* The details are the first occurrence's. */
struct finding {
    _Atomic uint64_t count;
    struct finding_site site;
    uint64_t array, bytes;
    uint32_t layout, label, scope, step, thread, knows;
    /* Elements are numbered row-major, with a broadcast axis counted as size 1. For out-of-bounds,
     * `element` is the distance from the first one in memory. */
    int64_t element, last_element;
    int64_t changed; /* how many elements, or 0 if unknown */
    uint64_t old_value, new_value;
    union {
        struct {
            uint64_t address, distance, signal;
        } crash;
        struct {
            uint64_t limit, in_use, largest; /* an entry */
        } memory;
        uint64_t other_thread;
    };
    uint64_t hidden_by; /* a suppression */
};

/* A suppression or, with this kind, a pattern that chooses free sites for the delete guards. */
enum { RULE_FREE_SITE = 255 };

struct rule {
    uint32_t kind;
    char pattern[];
};

/* An ENTRY_LARGEST is a list of these. */
struct large_array {
    uint64_t array, bytes;
    uint32_t layout, label, created, op;
};

/* Where arrays from one place are freed. The number is the same in each run of the same build. */
struct free_site {
    uint64_t number, array;
    uint32_t created, freed, layout, label;
};

/* ---- Samples of the live set ---------------------------------------------------------------*/

enum { PLACE_HOST = 1, PLACE_DEVICE = 2, PLACE_PINNED = 4 };

/* With PLACE_PINNED it counts, a second time, buffers that only small views keep alive. */
struct live_site {
    uint32_t created, op, scope, label, places;
    uint32_t view; /* pinned: where such a view was made */
};

/* An ENTRY_TOTALS lists those that have changed, for the sample that follows. */
struct site_total {
    struct live_site site;
    uint32_t layout, count; /* the layout and the array are one buffer's */
    uint64_t array, bytes, viewed;
};

/* SAMPLE_END is the reader's, for the records as they stand. */
enum sample_reason {
    SAMPLE_STEP,
    SAMPLE_CREATION,
    SAMPLE_PEAK,
    SAMPLE_PINNED,
    SAMPLE_EXIT,
    SAMPLE_END
};

struct sample {
    uint32_t reason, pid, step;
    uint32_t largest; /* at a peak, an entry */
    uint64_t ticks, arrays, bytes, resident;
};

/* ---- Events --------------------------------------------------------------------------------*/

/* The arguments of each. */
enum event_kind {
    EVENT_CONTEXT,  /* thread, step, scope: they hold for the block's following events */
    EVENT_CREATE,   /* array, layout, bytes, flags, op */
    EVENT_VIEW,     /* array, layout, base */
    EVENT_FREE,     /* array */
    EVENT_RELEASE,  /* array: its buffer went later than its id */
    EVENT_LABEL,    /* array, label */
    EVENT_READ,     /* array */
    EVENT_WRITE,    /* array */
    EVENT_UPLOAD,   /* array, bytes */
    EVENT_DOWNLOAD, /* array, bytes */
    EVENT_INPUT,    /* array, op, index */
    EVENT_OUTPUT,   /* array, op, index */
    EVENT_MUTATION, /* array, op */
    EVENT_OP_BEGIN, /* op */
    EVENT_OP_END,   /* op, its operands' bytes, whether it ran on a device */
    EVENT_STEP,     /* the step that ended */
    EVENT_END
};

/* An event is a byte (kind | argument count << 5), then LEB128 numbers: ticks since the block's
 * previous event, the stack, the arguments. */
enum { EVENT_KIND_BITS = 5, MAX_EVENT_ARGUMENTS = 7, MAX_EVENT_BYTES = 1 + 10 * 9 };

static inline bool event_names_array(unsigned kind) {
    return kind >= EVENT_CREATE && kind <= EVENT_MUTATION;
}

static inline uint8_t *put_number(uint8_t *at, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at = (uint8_t)number;
    return at + 1;
}

static inline bool argument_is_array(unsigned kind, int index) {
    return index == 0 ? event_names_array(kind) : index == 2 && kind == EVENT_VIEW;
}

/* Only the thread that owns these writes them. */
struct thread_totals {
    uint64_t arrays_created, ops_run, unguarded_inputs, uploads, downloads;
    int64_t held_bytes; /* its share of live_bytes */
    int64_t peak_bytes;
    uint64_t unguarded_copies;
};

enum { BLOCK_EXTENT_SIZE = 64 << 10 };

/* A thread extent holds the totals and the block being filled. A full block is copied to an
 * events extent, where the totals mean nothing. */
struct event_block {
    struct thread_totals totals;
    uint64_t serial;   /* unique in the trace, and rising */
    uint64_t ticks;    /* what the first event counts from */
    uint64_t checksum; /* XXH3 of the used bytes; events extents only */
    _Atomic uint64_t used;
    uint8_t bytes[];
};

enum { BLOCK_CAPACITY = BLOCK_EXTENT_SIZE - sizeof(struct extent) - sizeof(struct event_block) };

/* A broadcast axis repeats one element. */
static inline int64_t layout_distinct(const struct layout *layout, int axis) {
    int64_t size = layout->sizes[axis];
    return size > 1 && layout->sizes[layout->rank + axis] == 0 ? 1 : size;
}

/* Of its distinct elements. */
static inline uint64_t layout_bytes(const struct layout *layout) {
    uint64_t bytes = (uint64_t)dtype_size((ftr_dtype)layout->dtype);
    for (int axis = 0; axis < (int)layout->rank; axis++)
        bytes *= (uint64_t)layout_distinct(layout, axis);
    return bytes;
}

static inline void layout_index(const struct layout *layout, int64_t element, int64_t *index) {
    for (int axis = (int)layout->rank - 1; axis >= 0; axis--) {
        int64_t size = layout_distinct(layout, axis);
        index[axis] = size > 0 ? element % size : 0;
        element = size > 0 ? element / size : 0;
    }
}
