/* Builds a saved call again. People edit these folders, so nothing in one is taken on trust. */
#include "ops/reproducer.h"

#include <errno.h>
#include <fcntl.h>
#include <functrace/reproducer.h>
#include <jansson.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_PARTS = 3 * FTR_MAX_OPERANDS,
    SLACK = 64 << 10 /* around wrapped memory, where the program had other data */
};

/* It gives its status outright, so that a static analyser sees that it never succeeds. */
#define bad_file(...) (ftr_fail(FTR_BAD_FILE, __VA_ARGS__), FTR_BAD_FILE)

struct part {
    enum part_kind kind;
    ftr_hook_entry *entry; /* NULL for PART_MEMORY */
    ftr_array id;          /* kept apart, since a kernel may free its operand */
    char *start;           /* NULL for a view */
    int64_t bytes;
};

struct loaded {
    ftr_reproducer call; /* first, so that it leads back here */
    int folder;
    json_t *description;
    int part_count;
    struct part *parts;
    bool is_fresh[FTR_MAX_OPERANDS];
    ftr_array operands[FTR_MAX_OPERANDS];
    ftr_attr attrs[FTR_MAX_ATTRS + 1];
    char op[FTR_MAX_NAME + 1], attr_names[FTR_MAX_ATTRS][FTR_MAX_NAME + 1];
};

static ftr_status no_memory(void) {
    ftr_fail(FTR_OUT_OF_MEMORY, "no memory to load it");
    return FTR_OUT_OF_MEMORY;
}

static ftr_status failure_in(const char *what, size_t index) {
    return ftr_fail(ftr_last_status(), "%s %zu: %s", what, index, ftr_last_error());
}

/* ---- Files -----------------------------------------------------------------------------------*/

/* NULL, with the error set. It does not wait for a FIFO's writer. */
static FILE *open_file(const struct loaded *loaded, const char *name, int64_t *size) {
    int fd = openat(loaded->folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat about;
    bool is_open = fd >= 0 && fstat(fd, &about) == 0;
    FILE *file = is_open && S_ISREG(about.st_mode) ? fdopen(fd, "r") : NULL;
    if (file) {
        *size = about.st_size;
        return file;
    }
    ftr_fail(FTR_BAD_FILE, "%s: %s", name, is_open ? "it is not a plain file" : strerror(errno));
    if (fd >= 0)
        close(fd);
    return NULL;
}

static ftr_status read_file(const struct loaded *loaded, const char *pattern, int index, void *to,
                            int64_t size) {
    char name[32];
    int64_t found;
    snprintf(name, sizeof name, pattern, index);
    FILE *file = open_file(loaded, name, &found);
    if (!file)
        return FTR_BAD_FILE;
    bool is_whole = found == size && fread(to, 1, (size_t)size, file) == (size_t)size;
    fclose(file);
    if (found != size)
        return bad_file("%s has %" PRId64 " bytes, but should have %" PRId64, name, found, size);
    return is_whole ? FTR_OK : bad_file("%s cannot be read", name);
}

static ftr_status read_description(struct loaded *loaded) {
    FILE *file = open_file(loaded, CALL_FILE, &(int64_t){0});
    if (!file)
        return FTR_BAD_FILE;
    char mark[3];
    if (fread(mark, 1, sizeof mark, file) < sizeof mark || memcmp(mark, "\xEF\xBB\xBF", 3) != 0)
        fseek(file, 0, SEEK_SET);
    json_error_t error;
    loaded->description = json_loadf(file, JSON_REJECT_DUPLICATES, &error);
    fclose(file);
    return loaded->description ? FTR_OK : bad_file(CALL_FILE ":%d: %s", error.line, error.text);
}

/* ---- Values ----------------------------------------------------------------------------------*/

/* Jansson's complaint about a value's type does not name the field, so values are taken as "o". */
static ftr_status unpack(json_t *object, const char *format, ...) {
    json_error_t error;
    va_list fields;
    va_start(fields, format);
    int result = json_vunpack_ex(object, &error, JSON_STRICT, format, fields);
    va_end(fields);
    return result == 0 ? FTR_OK : bad_file("%s", error.text);
}

static ftr_status read_integer(const json_t *value, const char *field, int64_t least, int64_t most,
                               int64_t *result) {
    *result = json_integer_value(value);
    if (json_is_integer(value) && *result >= least && *result <= most)
        return FTR_OK;
    return bad_file("\"%s\" must be an integer from %" PRId64 " to %" PRId64, field, least, most);
}

static ftr_status read_integers(const json_t *list, const char *field, size_t most,
                                int64_t *values) {
    if (!json_is_array(list) || json_array_size(list) > most)
        return bad_file("\"%s\" must be a list of at most %zu integers", field, most);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_integer(json_array_get(list, i)))
            return bad_file("\"%s\" must hold only integers", field);
        values[i] = json_integer_value(json_array_get(list, i));
    }
    return FTR_OK;
}

static ftr_status read_name(const json_t *value, const char *field, char name[FTR_MAX_NAME + 1]) {
    if (json_is_string(value) && json_string_length(value) <= FTR_MAX_NAME) {
        memcpy(name, json_string_value(value), json_string_length(value) + 1);
        return FTR_OK;
    }
    size_t length = json_array_size(value);
    if (!length || length > FTR_MAX_NAME)
        return bad_file("\"%s\" must be text of at most %d bytes", field, FTR_MAX_NAME);
    for (size_t i = 0; i < length; i++) {
        int64_t byte;
        TRY(read_integer(json_array_get(value, i), field, 1, UINT8_MAX, &byte));
        name[i] = (char)byte;
    }
    name[length] = '\0';
    return FTR_OK;
}

static bool is_word(const json_t *value, const char *word) {
    return json_is_string(value) && strcmp(json_string_value(value), word) == 0;
}

/* 0 if there is none. */
static ftr_dtype dtype_named(const json_t *name) {
    for (ftr_dtype dtype = FTR_BOOL; dtype <= FTR_F64; dtype++)
        if (is_word(name, dtype_name(dtype)))
            return dtype;
    return (ftr_dtype)0;
}

static ftr_status read_attr(json_t *item, ftr_attr *attr, char *name) {
    json_t *given_name, *value;
    TRY(unpack(item, "{so so}", "name", &given_name, "value", &value));
    TRY(read_name(given_name, "name", name));
    size_t count = json_array_size(value);
    if (json_is_array(value)) {
        int64_t *values = count ? calloc(count, sizeof *values) : NULL;
        if (count && !values)
            return no_memory();
        *attr =
            (ftr_attr){.name = name, .type = FTR_ATTR_INTS, .count = (int)count, .ints = values};
        return count ? read_integers(value, "value", INT32_MAX, values) : FTR_OK;
    }
    if (json_is_integer(value))
        *attr = ftr_attr_int(name, json_integer_value(value));
    else if (json_is_real(value))
        *attr = ftr_attr_real(name, json_real_value(value));
    else if (json_is_boolean(value))
        *attr = ftr_attr_bool(name, json_is_true(value));
    else if (is_word(value, "inf") || is_word(value, "-inf") || is_word(value, "nan"))
        *attr = ftr_attr_real(name, strtod(json_string_value(value), NULL));
    else if (dtype_named(value))
        *attr = ftr_attr_dtype(name, dtype_named(value));
    else
        return bad_file("\"value\" must be a number, a bool, a list of integers or a dtype");
    return FTR_OK;
}

/* ---- Parts -----------------------------------------------------------------------------------*/

/* A new reference, or NULL with the error set. */
static struct shape *read_shape(const json_t *dtype, const json_t *sizes, const json_t *strides) {
    int64_t size_of[FTR_MAX_RANK] = {0}, stride_of[FTR_MAX_RANK] = {0};
    if (read_integers(sizes, "shape", FTR_MAX_RANK, size_of) != FTR_OK ||
        (strides && read_integers(strides, "strides", FTR_MAX_RANK, stride_of) != FTR_OK))
        return NULL;
    if (!dtype_named(dtype))
        ftr_fail(FTR_BAD_FILE, "\"dtype\" must be the name of one, such as \"f32\"");
    else if (strides && json_array_size(strides) != json_array_size(sizes))
        ftr_fail(FTR_BAD_FILE, "\"shape\" and \"strides\" differ in length");
    else
        return shape_get(this_local, dtype_named(dtype), (int)json_array_size(sizes), size_of,
                         strides ? stride_of : NULL);
    return NULL;
}

/* A view of `base`, or without one a wrap. It takes over the shape, even when it fails. */
static ftr_hook_entry *make_entry(ftr_hook_entry *base, struct shape *shape, ftr_hook_array array) {
    describe_new_array(&array, shape);
    ftr_hook_entry *entry = base ? ftr_hook_view_made(base, &array) : ftr_hook_buffer_made(&array);
    if (!entry)
        shape_release(shape);
    return entry;
}

static ftr_status read_bytes(const struct loaded *loaded, int index, const json_t *saved,
                             int64_t range[2]) {
    const struct part *part = &loaded->parts[index];
    TRY(read_integers(saved, "saved", 2, range));
    if (json_array_size(saved) != 2 || range[0] < 0 || range[0] > range[1] ||
        range[1] > part->bytes)
        return bad_file("\"saved\" must be a start and an end within its %" PRId64 " bytes",
                        part->bytes);
    return read_file(loaded, DATA_FILE, index, part->start + range[0], range[1] - range[0]);
}

/* The tracer learns that elements are written only from a view of them. */
static ftr_status mark_written(ftr_hook_entry *owner, int64_t start, int64_t end) {
    if (start == end)
        return FTR_OK;
    ftr_dtype dtype = shape_of(owner)->operand.dtype;
    struct shape *shape = shape_get(this_local, dtype, 1, &(int64_t){end - start}, NULL);
    ftr_hook_entry *view =
        shape ? make_entry(owner, shape, (ftr_hook_array){.offset = start * dtype_size(dtype)})
              : NULL;
    if (!view)
        return ftr_last_status();
    ftr_hook_write(view);
    return ftr_hook_freed(view->array);
}

static ftr_status read_unwritten(const struct loaded *loaded, int index, const int64_t range[2]) {
    ftr_hook_entry *owner = loaded->parts[index].entry;
    int64_t size = dtype_size(shape_of(owner)->operand.dtype);
    int64_t first = range[0] / size, count = range[1] / size - first, run_start = 0;
    uint8_t *bits = calloc(1, (size_t)count / 8 + 1);
    if (!bits)
        return no_memory();
    ftr_status status = read_file(loaded, UNWRITTEN_FILE, index, bits, (count + 7) / 8);
    for (int64_t i = 0; i < count && status == FTR_OK; i++) {
        if (!(bits[i / 8] >> i % 8 & 1))
            continue;
        status = mark_written(owner, run_start, first + i);
        run_start = first + i + 1;
    }
    free(bits);
    return status == FTR_OK ? mark_written(owner, run_start, shape_of(owner)->operand.count)
                            : status;
}

static ftr_status make_buffer(struct loaded *loaded, int index, json_t *item) {
    struct part *part = &loaded->parts[index];
    json_t *ignored, *dtype, *sizes, *saved, *unwritten = json_false();
    TRY(unpack(item, "{so s?o so so so s?o}", "kind", &ignored, "label", &ignored, "dtype", &dtype,
               "shape", &sizes, "saved", &saved, "unwritten", &unwritten));
    if (!json_is_boolean(unwritten))
        return bad_file("\"unwritten\" must be true or false");
    uint32_t flags = (part->kind == PART_CONSTANT ? FTR_HOOK_CONSTANT : 0) |
                     (json_is_true(unwritten) ? FTR_HOOK_UNWRITTEN : 0);
    struct shape *shape = read_shape(dtype, sizes, NULL);
    if (!shape || !(part->entry = array_make(shape, true, flags, 0, 0)))
        return FTR_BAD_FILE;
    part->start = memset(part->entry->host, 0, part->entry->bytes);
    part->bytes = (int64_t)part->entry->bytes;
    int64_t range[2] = {0};
    TRY(read_bytes(loaded, index, saved, range));
    return json_is_true(unwritten) ? read_unwritten(loaded, index, range) : FTR_OK;
}

static ftr_status make_memory(struct loaded *loaded, int index, json_t *item) {
    struct part *part = &loaded->parts[index];
    json_t *ignored, *bytes, *saved;
    TRY(unpack(item, "{so so so}", "kind", &ignored, "bytes", &bytes, "saved", &saved));
    TRY(read_integer(bytes, "bytes", 0, MAX_ARRAY_BYTES, &part->bytes));
    char *mapping = mmap(NULL, (size_t)part->bytes + 2 * SLACK, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return no_memory();
    part->start = mapping + SLACK;
    return read_bytes(loaded, index, saved, (int64_t[2]){0});
}

static ftr_status check_place(enum part_kind kind, const struct part *base,
                              const struct shape *shape, int64_t offset) {
    ftr_dtype dtype = shape->operand.dtype;
    if (kind == PART_WRAP ? base->kind > PART_MEMORY
                          : base->kind == PART_MEMORY || base->kind == PART_VIEW)
        return bad_file("its base cannot be a %s", (const char *[]){PART_KIND_NAMES}[base->kind]);
    if (kind == PART_VIEW && dtype != shape_of(base->entry)->operand.dtype)
        return bad_file("a view must have its base's dtype");
    if (offset % dtype_size(dtype))
        return bad_file("offset %" PRId64 " is not aligned for %s", offset, dtype_name(dtype));
    if (offset + shape->low < 0 || offset + shape->high > base->bytes)
        return bad_file("its offset, shape and strides reach from byte %" PRId64 " to %" PRId64
                        ", outside the %" PRId64 " bytes of its base",
                        offset + shape->low, offset + shape->high, base->bytes);
    return FTR_OK;
}

static ftr_status make_wrap_or_view(struct loaded *loaded, int index, json_t *item) {
    struct part *part = &loaded->parts[index];
    json_t *ignored, *dtype, *sizes, *strides, *given_base, *given_offset;
    int64_t base_index, offset;
    TRY(unpack(item, "{so s?o so so so so so}", "kind", &ignored, "label", &ignored, "dtype",
               &dtype, "shape", &sizes, "strides", &strides, "base", &given_base, "offset",
               &given_offset));
    if (read_integer(given_base, "base", 0, index - 1, &base_index) != FTR_OK)
        return bad_file("\"base\" must be the number of an earlier part");
    TRY(read_integer(given_offset, "offset", 0, MAX_ARRAY_BYTES, &offset));
    const struct part *base = &loaded->parts[base_index];
    struct shape *shape = read_shape(dtype, sizes, strides);
    if (!shape)
        return FTR_BAD_FILE;
    if (check_place(part->kind, base, shape, offset) != FTR_OK) {
        shape_release(shape);
        return FTR_BAD_FILE;
    }
    if (part->kind == PART_VIEW) {
        part->entry = make_entry(base->entry, shape, (ftr_hook_array){.offset = offset});
    } else {
        part->start = base->start + offset + shape->low;
        part->bytes = shape->high - shape->low;
        part->entry = make_entry(NULL, shape,
                                 (ftr_hook_array){.host = part->start,
                                                  .bytes = (uint64_t)part->bytes,
                                                  .offset = -shape->low,
                                                  .flags = FTR_HOOK_BORROWED});
    }
    return part->entry ? FTR_OK : FTR_BAD_FILE;
}

static ftr_status make_part(struct loaded *loaded, int index, json_t *item) {
    struct part *part = &loaded->parts[index];
    while (!is_word(json_object_get(item, "kind"), (const char *[]){PART_KIND_NAMES}[part->kind]))
        if (++part->kind == PART_KIND_END)
            return bad_file("\"kind\" must be buffer, constant, memory, wrap or view");
    if (part->kind == PART_MEMORY)
        return make_memory(loaded, index, item);
    ftr_status status = part->kind < PART_MEMORY ? make_buffer(loaded, index, item)
                                                 : make_wrap_or_view(loaded, index, item);
    if (part->entry)
        part->id = part->entry->array;
    TRY(status);
    char label[FTR_MAX_NAME + 1];
    if (json_object_get(item, "label")) {
        TRY(read_name(json_object_get(item, "label"), "label", label));
        ftr_array_label(part->id, label);
    }
    return FTR_OK;
}

/* ---- The call --------------------------------------------------------------------------------*/

static ftr_status check_list(const json_t *list, const char *field, size_t most) {
    return json_is_array(list) && json_array_size(list) <= most
               ? FTR_OK
               : bad_file("\"%s\" must be a list of at most %zu", field, most);
}

static ftr_status read_operands(struct loaded *loaded, const json_t *list, bool are_outputs,
                                ftr_array *operands) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        json_int_t index = json_is_integer(item) ? json_integer_value(item) : -1;
        if (are_outputs && json_is_null(item))
            loaded->is_fresh[i] = true;
        else if (index >= 0 && index < loaded->part_count && loaded->parts[index].id.id)
            operands[i] = loaded->parts[index].id;
        else
            return bad_file("%s %zu must be the number of a part that is an array",
                            are_outputs ? "output" : "input", i);
    }
    return FTR_OK;
}

static ftr_status build(struct loaded *loaded) {
    json_t *version = json_object_get(loaded->description, "version");
    if (version && json_integer_value(version) != REPRODUCER_VERSION)
        return bad_file("this functrace reads only \"version\" %d", REPRODUCER_VERSION);
    json_t *op, *device, *attrs, *inputs, *outputs, *parts;
    TRY(unpack(loaded->description, "{so so so so so so so}", "version", &version, "op", &op,
               "device", &device, "attributes", &attrs, "inputs", &inputs, "outputs", &outputs,
               "parts", &parts));
    TRY(read_name(op, "op", loaded->op));
    if (!json_is_string(device))
        return bad_file("\"device\" must be text");
    TRY(check_list(attrs, "attributes", FTR_MAX_ATTRS));
    TRY(check_list(inputs, "inputs", FTR_MAX_OPERANDS));
    TRY(check_list(outputs, "outputs", FTR_MAX_OPERANDS - json_array_size(inputs)));
    TRY(check_list(parts, "parts", MAX_PARTS));
    loaded->call = (ftr_reproducer){.device = json_string_value(device),
                                    .op = loaded->op,
                                    .in = loaded->operands,
                                    .out = loaded->operands + json_array_size(inputs),
                                    .in_count = (int)json_array_size(inputs),
                                    .out_count = (int)json_array_size(outputs),
                                    .attrs = loaded->attrs};
    for (size_t i = 0; i < json_array_size(attrs); i++)
        if (read_attr(json_array_get(attrs, i), &loaded->attrs[i], loaded->attr_names[i]) != FTR_OK)
            return failure_in("attribute", i);
    if (!(loaded->parts = calloc(json_array_size(parts) + 1, sizeof *loaded->parts)))
        return no_memory();
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (make_part(loaded, loaded->part_count++, json_array_get(parts, i)) != FTR_OK)
            return failure_in("part", i);
    TRY(read_operands(loaded, inputs, false, loaded->call.in));
    return read_operands(loaded, outputs, true, loaded->call.out);
}

static ftr_status load(struct loaded *loaded, const char *folder) {
    if ((loaded->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return ftr_fail(FTR_IO_ERROR, "%s", strerror(errno));
    ftr_status status = read_description(loaded);
    if (status == FTR_OK && build(loaded) != FTR_OK)
        status = fail_in(CALL_FILE);
    close(loaded->folder);
    return status;
}

ftr_reproducer *ftr_reproducer_load(const char *folder) {
    if (!folder) {
        ftr_fail(FTR_INVALID_ARGUMENT, "ftr_reproducer_load: the folder is NULL");
        return NULL;
    }
    struct loaded *loaded = local_get() ? calloc(1, sizeof *loaded) : NULL;
    if ((loaded ? load(loaded, folder) : no_memory()) == FTR_OK)
        return (ftr_reproducer *)loaded;
    fail_in(folder);
    ftr_reproducer_free((ftr_reproducer *)loaded);
    return NULL;
}

void ftr_reproducer_free(ftr_reproducer *reproducer) {
    struct loaded *loaded = (struct loaded *)reproducer;
    if (!loaded)
        return;
    for (int i = 0; i < reproducer->out_count; i++)
        if (loaded->is_fresh[i])
            ftr_array_free(reproducer->out[i]);
    for (int i = loaded->part_count - 1; i >= 0; i--) {
        const struct part *part = &loaded->parts[i];
        ftr_array_free(part->id);
        if (part->kind == PART_MEMORY && part->start)
            munmap(part->start - SLACK, (size_t)part->bytes + 2 * SLACK);
    }
    for (int i = 0; i < FTR_MAX_ATTRS; i++)
        free((void *)loaded->attrs[i].ints);
    json_decref(loaded->description);
    free(loaded->parts);
    free(loaded);
}
