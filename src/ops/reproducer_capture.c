/* Copies a call into memory as finished files, since after a crash little but `write` is safe. */
#include "array/residency.h"
#include "formulas/text.h"
#include "ops/reproducer.h"

#include <errno.h>
#include <jansson.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    MARGIN = 64 << 10, /* saved on each side of an operand, for a kernel that strays */
    MAX_SAVED_BYTES = 1 << 30,
    KEPT_ALIGNMENT = 64, /* of wrapped memory, since vector code may depend on it */
    PAGE = 4096
};

static const char no_memory[] = "there was no memory to copy its operands";

struct part {
    enum part_kind kind;
    const ftr_hook_entry *entry; /* NULL for PART_MEMORY */
    int base;
    uintptr_t start, end;           /* on the host; both 0 for a view, or with no host copy */
    int64_t saved_start, saved_end; /* in bytes from `start` */
    bool has_gaps, has_unwritten;
};

struct capture {
    const struct execution *run;
    ftr_hook_details *details;
    int count;
    struct part *parts;
};

/* ---- Which operands share what ---------------------------------------------------------------*/

/* NULL for an output that the caller did not supply. */
static const ftr_hook_entry *given(const struct capture *capture, int slot) {
    return capture->run->slots[slot] & SLOT_MADE ? NULL : capture->run->held[slot].entry;
}

static int index_of(const struct capture *capture, const ftr_hook_entry *entry) {
    for (int i = 0; i < capture->count; i++)
        if (capture->parts[i].entry == entry)
            return i;
    return -1;
}

static void add_part(struct capture *capture, enum part_kind kind, const ftr_hook_entry *entry,
                     int base) {
    uintptr_t host = (uintptr_t)__atomic_load_n(&entry->host, __ATOMIC_ACQUIRE);
    capture->parts[capture->count++] =
        (struct part){kind, entry, base, .start = host, .end = host ? host + entry->bytes : 0};
}

static const ftr_hook_entry *lowest_unlisted_owner(const struct capture *capture) {
    const ftr_hook_entry *lowest = NULL;
    for (int slot = 0; slot < capture->run->count; slot++) {
        const ftr_hook_entry *owner = given(capture, slot) ? given(capture, slot)->owner : NULL;
        if (owner && (!lowest || (uintptr_t)owner->host < (uintptr_t)lowest->host) &&
            index_of(capture, owner) < 0)
            lowest = owner;
    }
    return lowest;
}

/* Wraps come in the order of their addresses, so those that overlap end up in one base. */
static int base_for_wrap(struct capture *capture, const ftr_hook_entry *wrap) {
    uintptr_t start = (uintptr_t)wrap->host, end = start + wrap->bytes;
    for (int i = 0; i < capture->count; i++) {
        struct part *part = &capture->parts[i];
        if (part->kind > PART_MEMORY || start < part->start || start >= part->end)
            continue;
        if (part->kind == PART_MEMORY && end > part->end)
            part->end = end;
        if (end <= part->end)
            return i;
    }
    capture->parts[capture->count] =
        (struct part){PART_MEMORY, .start = start - start % KEPT_ALIGNMENT, .end = end};
    return capture->count++;
}

/* The part that holds an operand's bytes, and where in it the operand's own buffer begins. */
static struct part *holder_of(const struct capture *capture, const ftr_hook_entry *entry,
                              int64_t *origin) {
    struct part *owner = &capture->parts[index_of(capture, entry->owner)];
    struct part *holder = owner->kind == PART_WRAP ? &capture->parts[owner->base] : owner;
    *origin = (int64_t)(owner->start - holder->start);
    return holder;
}

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t most(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* A batch that is cut from a large data set must not cost a copy of the whole. */
static void cover(const struct capture *capture, const ftr_hook_entry *entry) {
    const struct shape *shape = shape_of(entry);
    int64_t origin;
    struct part *holder = holder_of(capture, entry, &origin);
    int64_t start = origin + most(entry->offset + shape->low - MARGIN, 0);
    int64_t end =
        origin + least(entry->offset + shape->high + MARGIN, (int64_t)entry->owner->bytes);
    bool is_first = holder->saved_start == holder->saved_end;
    holder->saved_start = is_first ? start : least(start, holder->saved_start);
    holder->saved_end = is_first ? end : most(end, holder->saved_end);
    holder->has_gaps |= holder->kind == PART_MEMORY && !covers_buffer(entry->owner);
}

static void list_parts(struct capture *capture) {
    const ftr_hook_entry *entry;
    for (int slot = 0; slot < capture->run->count; slot++)
        if ((entry = given(capture, slot)) && !(entry->owner->flags & FTR_HOOK_BORROWED) &&
            index_of(capture, entry->owner) < 0)
            add_part(capture, entry->owner->flags & FTR_HOOK_CONSTANT ? PART_CONSTANT : PART_BUFFER,
                     entry->owner, 0);
    while ((entry = lowest_unlisted_owner(capture)))
        add_part(capture, PART_WRAP, entry, base_for_wrap(capture, entry));
    for (int slot = 0; slot < capture->run->count; slot++) {
        if (!(entry = given(capture, slot)))
            continue;
        if (index_of(capture, entry) < 0)
            add_part(capture, PART_VIEW, entry, index_of(capture, entry->owner));
        cover(capture, entry);
    }
}

/* ---- The bytes -------------------------------------------------------------------------------*/

/* A wrap may be of memory that is gone. That fault is the op's, so here such pages are skipped. */
static bool read_callers_memory(char *to, uintptr_t from, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = process_vm_readv(gettid(), &(struct iovec){to + done, size - done}, 1,
                                       &(struct iovec){(void *)(from + done), size - done}, 1, 0);
        if (got < 0 && errno != EFAULT)
            return false;
        done += got > 0 ? (size_t)got : PAGE - (from + done) % PAGE;
    }
    return true;
}

static void copy_elements(char *to, const char *from, const ftr_operand *view, int axis) {
    int64_t size = dtype_size(view->dtype);
    if (axis == view->rank) {
        memcpy(to, from, (size_t)size);
        return;
    }
    int64_t stride = view->strides[axis] * size;
    for (int64_t i = 0; i < (stride ? view->shape[axis] : 1); i++)
        copy_elements(to + i * stride, from + i * stride, view, axis + 1);
}

/* What lies between the elements of a strided wrap was never given to this library. */
static bool clear_gaps(const struct capture *capture, const struct part *part,
                       ftr_hook_file *file) {
    char *kept = calloc(1, file->size + 1);
    if (!kept)
        return false;
    for (int slot = 0; slot < capture->run->count; slot++) {
        const ftr_hook_entry *entry = given(capture, slot);
        int64_t origin;
        if (!entry || holder_of(capture, entry, &origin) != part || !shape_of(entry)->operand.count)
            continue;
        int64_t first = origin + entry->offset - part->saved_start;
        copy_elements(kept + first, file->bytes + first, &shape_of(entry)->operand, 0);
    }
    free(file->bytes);
    file->bytes = kept;
    return true;
}

/* Zeroed. NULL without memory. */
static ftr_hook_file *add_file(ftr_hook_details *details, const char *name, int index,
                               size_t size) {
    ftr_hook_file *file = &details->files[details->file_count];
    snprintf(file->name, sizeof file->name, name, index);
    file->size = size;
    file->bytes = calloc(1, size + 1);
    details->file_count += file->bytes != NULL;
    return file->bytes ? file : NULL;
}

/* These return NULL, or why they failed. */
static const char *copy_unwritten(const struct capture *capture, int index) {
    struct part *part = &capture->parts[index];
    int64_t size = dtype_size(shape_of(part->entry)->operand.dtype);
    int64_t first = part->saved_start / size, count = part->saved_end / size - first;
    if (!(part->has_unwritten = ftr_hook_unwritten(part->entry, 0, 0, NULL)))
        return NULL;
    ftr_hook_file *file =
        add_file(capture->details, UNWRITTEN_FILE, index, (size_t)(count + 7) / 8);
    if (file)
        ftr_hook_unwritten(part->entry, first, count, (uint8_t *)file->bytes);
    return file ? NULL : no_memory;
}

static const char *copy_bytes(const struct capture *capture, int index) {
    const struct part *part = &capture->parts[index];
    ftr_hook_file *file =
        add_file(capture->details, DATA_FILE, index, (size_t)(part->saved_end - part->saved_start));
    if (!file)
        return no_memory;
    if (part->kind != PART_MEMORY)
        return residency_peek(part->entry, file->bytes, part->saved_start, file->size)
                   ? copy_unwritten(capture, index)
                   : "an operand could not be read from its device";
    if (!read_callers_memory(file->bytes, part->start + (uintptr_t)part->saved_start, file->size))
        return "process_vm_readv, which copies wrapped memory, is not allowed here";
    return !part->has_gaps || clear_gaps(capture, part, file) ? NULL : no_memory;
}

/* ---- The description. Jansson passes a failure on, as NULL or -1.
 * ------------------------------*/

static json_t *append(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

static json_t *integers(int count, const int64_t *values) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        list = append(list, json_integer(values[i]));
    return list;
}

/* JSON's strings are UTF-8, so any other name is the list of its bytes. */
static json_t *name_json(const char *name) {
    json_t *result = json_string(name);
    if (result || !name)
        return result;
    for (result = json_array(); *name; name++)
        result = append(result, json_integer((unsigned char)*name));
    return result;
}

static json_t *attr_value(const ftr_attr *attr) {
    char text[ELEMENT_TEXT_SIZE];
    switch (attr->type) {
    case FTR_ATTR_REAL:
        return isfinite(attr->real) ? json_real(attr->real)
                                    : json_string(element_text(text, FTR_F64, &attr->real));
    case FTR_ATTR_BOOL:
        return json_boolean(attr->integer);
    case FTR_ATTR_DTYPE:
        return json_string(dtype_name((ftr_dtype)attr->integer));
    case FTR_ATTR_INTS:
        return integers(attr->count, attr->ints);
    default:
        return json_integer(attr->integer);
    }
}

static json_t *describe_attrs(const struct execution *run) {
    json_t *list = json_array();
    for (int i = 0; i < run->op->attr_count; i++) {
        const ftr_attr *attr = &run->call.attrs[i];
        if (attr->type != FTR_ATTR_DTYPE || attr->integer) /* only a default can be no dtype */
            list = append(list, json_pack("{so so}", "name", name_json(attr->name), "value",
                                          attr_value(attr)));
    }
    return list;
}

static json_t *describe_part(const struct capture *capture, const struct part *part) {
    const char *kind = (const char *[]){PART_KIND_NAMES}[part->kind];
    json_int_t start = part->saved_start, end = part->saved_end;
    if (part->kind == PART_MEMORY)
        return json_pack("{ss sI s[II]}", "kind", kind, "bytes",
                         (json_int_t)(part->end - part->start), "saved", start, end);
    const ftr_operand *array = &shape_of(part->entry)->operand;
    json_t *label = name_json(ftr_hook_label(part->entry));
    json_t *shape = integers(array->rank, array->shape);
    if (part->kind < PART_MEMORY)
        return json_pack("{ss so* ss so s[II] sb}", "kind", kind, "label", label, "dtype",
                         dtype_name(array->dtype), "shape", shape, "saved", start, end, "unwritten",
                         part->has_unwritten);
    json_int_t offset = part->entry->offset;
    if (part->kind == PART_WRAP)
        offset += (json_int_t)(part->start - capture->parts[part->base].start);
    return json_pack("{ss so* ss so so si sI}", "kind", kind, "label", label, "dtype",
                     dtype_name(array->dtype), "shape", shape, "strides",
                     integers(array->rank, array->strides), "base", part->base, "offset", offset);
}

static json_t *describe_slots(const struct capture *capture, int start, int end) {
    json_t *list = json_array();
    for (int slot = start; slot < end; slot++) {
        const ftr_hook_entry *entry = given(capture, slot);
        list = append(list, entry ? json_integer(index_of(capture, entry)) : json_null());
    }
    return list;
}

static json_t *describe_call(const struct capture *capture) {
    const struct execution *run = capture->run;
    json_t *parts = json_array();
    for (int i = 0; i < capture->count; i++)
        parts = append(parts, describe_part(capture, &capture->parts[i]));
    return json_pack("{si so ss so so so so}", "version", REPRODUCER_VERSION, "op",
                     name_json(run->call.op->name), "device",
                     (const char *[]){"cpu", "sim", "cuda"}[run->call.device], "attributes",
                     describe_attrs(run), "inputs", describe_slots(capture, 0, run->call.in_count),
                     "outputs", describe_slots(capture, run->call.in_count, run->count), "parts",
                     parts);
}

/* Not json_dumps: the program may have given Jansson an allocator of its own. */
static const char *write_description(const struct capture *capture) {
    json_t *call = describe_call(capture);
    ftr_hook_file *file = &capture->details->files[capture->details->file_count++];
    *file = (ftr_hook_file){.name = CALL_FILE};
    FILE *out = call ? open_memstream(&file->bytes, &file->size) : NULL;
    bool written = out && json_dumpf(call, out, JSON_INDENT(1)) == 0 && fputc('\n', out) != EOF;
    written &= out && fclose(out) == 0;
    json_decref(call);
    return written ? NULL : no_memory;
}

/* The description is last, so that a folder which has it is whole. */
static const char *make_files(struct capture *capture) {
    list_parts(capture);
    int64_t total = 0;
    for (int i = 0; i < capture->count; i++)
        if ((total += capture->parts[i].saved_end - capture->parts[i].saved_start) >
            MAX_SAVED_BYTES)
            return "its operands span more than 1 GiB";
    for (int i = 0; i < capture->count; i++) {
        const char *failure = capture->parts[i].kind <= PART_MEMORY ? copy_bytes(capture, i) : NULL;
        if (failure)
            return failure;
    }
    return write_description(capture);
}

void reproducer_capture(const struct execution *run, ftr_hook_details *details) {
    /* An operand is at most a view of a wrap of memory, or has two files. */
    size_t room = 3 * (size_t)run->count + 1;
    struct capture capture = {run, details, .parts = calloc(room, sizeof *capture.parts)};
    details->files = calloc(room, sizeof *details->files);
    details->failure = capture.parts && details->files ? make_files(&capture) : no_memory;
    free(capture.parts);
}
