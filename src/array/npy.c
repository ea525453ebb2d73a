/* Loading and saving .npy files. */
#include "array/array.h"
#include "array/npy_header.h"
#include "device/device.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static const char magic[6] = {'\x93', 'N', 'U', 'M', 'P', 'Y'};
enum { MAX_HEADER_BYTES = 1 << 20, HEADER_ALIGNMENT = 64 };

/* These return their status outright, so that a static analyser sees that they never succeed. */
static ftr_status io_failure(void) {
    ftr_fail(FTR_IO_ERROR, "%s", strerror(errno));
    return FTR_IO_ERROR;
}

#define bad_file(...) (ftr_fail(FTR_BAD_FILE, __VA_ARGS__), FTR_BAD_FILE)

static ftr_status read_exactly(FILE *file, void *to, size_t bytes, const char *part) {
    size_t got = fread(to, 1, bytes, file);
    if (got == bytes)
        return FTR_OK;
    if (ferror(file))
        return io_failure();
    return bad_file("the file ends after %zu of the %zu bytes of %s", got, bytes, part);
}

static void swap_bytes(char *elements, size_t bytes, int64_t size) {
    for (size_t at = 0; size == 2 && at < bytes; at += 2)
        *(uint16_t *)(elements + at) = __builtin_bswap16(*(uint16_t *)(elements + at));
    for (size_t at = 0; size == 4 && at < bytes; at += 4)
        *(uint32_t *)(elements + at) = __builtin_bswap32(*(uint32_t *)(elements + at));
    for (size_t at = 0; size == 8 && at < bytes; at += 8)
        *(uint64_t *)(elements + at) = __builtin_bswap64(*(uint64_t *)(elements + at));
}

/* The elements as the file orders them, at `data`. */
static ftr_operand in_file_order(const ftr_operand *array, bool column_major, void *data,
                                 int64_t *strides) {
    int64_t stride = 1;
    for (int i = 0; i < array->rank; i++) {
        int axis = column_major ? i : array->rank - 1 - i;
        strides[axis] = stride;
        stride *= array->shape[axis];
    }
    ftr_operand result = *array;
    result.data = data;
    result.strides = strides;
    result.dense = !column_major;
    return result;
}

static ftr_status read_header(FILE *file, struct npy_header *header) {
    uint8_t start[8] = {0};
    if (fread(start, 1, sizeof start, file) < sizeof start)
        return ferror(file) ? io_failure() : bad_file("this is not a .npy file");
    if (memcmp(start, "PK\3\4", 4) == 0)
        return bad_file("this is an .npz archive; unzip it to get its .npy files");
    if (memcmp(start, magic, sizeof magic) != 0)
        return bad_file("this is not a .npy file");
    if (start[6] < 1 || start[6] > 3 || start[7] != 0)
        return bad_file(".npy version %d.%d is not 1.0, 2.0 or 3.0", start[6], start[7]);
    uint32_t length = 0;
    TRY(read_exactly(file, &length, start[6] == 1 ? 2 : 4, "the header's length"));
    if (length > MAX_HEADER_BYTES)
        return bad_file("the header claims %u bytes; the limit is 1 MiB", length);
    char *text = calloc(1, (size_t)length + 1);
    if (!text)
        return ftr_fail(FTR_OUT_OF_MEMORY, "no memory for the header");
    ftr_status status = read_exactly(file, text, length, "its header");
    if (status == FTR_OK)
        status = npy_header_parse(text, header);
    free(text);
    return status;
}

/* So that a damaged shape is refused before memory is taken for it. */
static ftr_status check_length(FILE *file, const struct npy_header *header) {
    int64_t strides[FTR_MAX_RANK];
    struct geometry geometry;
    struct stat about;
    dense_strides(header->rank, header->shape, strides);
    if (!geometry_measure(header->dtype, header->rank, header->shape, strides, &geometry) ||
        fstat(fileno(file), &about) != 0 || !S_ISREG(about.st_mode) ||
        about.st_size - ftello(file) >= geometry.high)
        return FTR_OK;
    return bad_file("the file ends after %" PRId64 " of the %" PRId64 " bytes of data",
                    (int64_t)(about.st_size - ftello(file)), geometry.high);
}

static ftr_status read_elements(FILE *file, const struct npy_header *header,
                                const ftr_hook_entry *entry) {
    bool reorder = header->column_major && header->rank > 1 && entry->bytes;
    char *elements = reorder ? malloc(entry->bytes) : entry->host;
    if (!elements)
        return ftr_fail(FTR_OUT_OF_MEMORY, "no memory to reorder the elements");
    ftr_status status = read_exactly(file, elements, entry->bytes, "data");
    if (status == FTR_OK && header->big_endian)
        swap_bytes(elements, entry->bytes, dtype_size(header->dtype));
    if (status == FTR_OK && reorder) {
        int64_t strides[FTR_MAX_RANK];
        ftr_operand to = shape_of(entry)->operand,
                    from = in_file_order(&to, true, elements, strides);
        to.data = entry->host;
        host_copy(&to, &from);
    }
    if (reorder)
        free(elements);
    return status;
}

static ftr_hook_entry *load(FILE *file) {
    struct npy_header header = {0};
    if (read_header(file, &header) != FTR_OK || check_length(file, &header) != FTR_OK)
        return NULL;
    ftr_hook_entry *entry = array_allocate(header.dtype, header.rank, header.shape, 0);
    if (entry && read_elements(file, &header, entry) != FTR_OK) {
        ftr_hook_freed(entry->array);
        return NULL;
    }
    return entry;
}

ftr_array ftr_npy_load(const char *path) {
    if (!path) {
        ftr_fail(FTR_INVALID_ARGUMENT, "ftr_npy_load: the path is NULL");
        return (ftr_array){0};
    }
    FILE *file = fopen(path, "rbe");
    ftr_hook_entry *entry = file ? load(file) : NULL;
    if (file)
        fclose(file);
    else
        io_failure();
    return array_hand_over(this_local, entry, path);
}

static ftr_status write_header(FILE *file, const ftr_operand *array, const ftr_npy_format *format) {
    struct npy_header header = {
        array->dtype, format->column_major, format->big_endian, array->rank, {0}};
    memcpy(header.shape, array->shape, (size_t)array->rank * sizeof *header.shape);
    char text[1024] = "";
    FILE *out = fmemopen(text, sizeof text, "w");
    if (!out)
        return io_failure();
    npy_header_print(out, &header);
    fclose(out);
    size_t length_size = format->version > 1 ? 2 * sizeof(uint16_t) : sizeof(uint16_t);
    size_t before = sizeof magic + 2 + length_size;
    uint32_t length =
        (uint32_t)(((before + strlen(text)) / HEADER_ALIGNMENT + 1) * HEADER_ALIGNMENT - before);
    fwrite(magic, 1, sizeof magic, file);
    fwrite((uint8_t[]){(uint8_t)(format->version ? format->version : 1), 0}, 1, 2, file);
    fwrite(&length, 1, length_size, file);
    return fprintf(file, "%-*s\n", (int)length - 1, text) < 0 ? io_failure() : FTR_OK;
}

static ftr_status write_elements(FILE *file, const ftr_operand *array,
                                 const ftr_npy_format *format) {
    size_t bytes = (size_t)(array->count * dtype_size(array->dtype));
    bool as_it_lies = !bytes || (array->dense && !format->column_major && !format->big_endian);
    char *elements = as_it_lies ? array->data : malloc(bytes);
    if (!elements)
        return ftr_fail(FTR_OUT_OF_MEMORY, "no memory to reorder the elements");
    if (!as_it_lies) {
        int64_t strides[FTR_MAX_RANK];
        ftr_operand to = in_file_order(array, format->column_major, elements, strides);
        host_copy(&to, array);
        swap_bytes(elements, format->big_endian ? bytes : 0, dtype_size(array->dtype));
    }
    ftr_status status = fwrite(elements, 1, bytes, file) == bytes ? FTR_OK : io_failure();
    if (!as_it_lies)
        free(elements);
    return status;
}

static ftr_status write_and_close(FILE *file, const ftr_operand *array,
                                  const ftr_npy_format *format) {
    if (!file)
        return io_failure();
    ftr_status status = write_header(file, array, format);
    if (status == FTR_OK)
        status = write_elements(file, array, format);
    return fclose(file) != 0 && status == FTR_OK ? io_failure() : status;
}

/* A regular file is replaced only once its successor is whole. */
static ftr_status save(const char *path, const ftr_operand *array, const ftr_npy_format *format) {
    if (array->dtype == FTR_BF16)
        return ftr_fail(FTR_BAD_DTYPE, ".npy has no bf16; cast to f32, which loses nothing");
    if (format->version < 0 || format->version > 3)
        return ftr_fail(FTR_INVALID_ARGUMENT, ".npy version %d is not 1, 2 or 3", format->version);
    struct stat old, name;
    bool exists = stat(path, &old) == 0, is_link = lstat(path, &name) == 0 && S_ISLNK(name.st_mode);
    bool is_descriptor =
        is_link && (strncmp(path, "/dev/", 5) == 0 || strncmp(path, "/proc/", 6) == 0);
    if (is_descriptor || (exists ? !S_ISREG(old.st_mode) : is_link))
        return write_and_close(fopen(path, is_descriptor ? "abe" : "wbe"), array, format);
    char target[PATH_MAX], partial[PATH_MAX + 32];
    uint64_t unique;
    if ((exists && (access(path, W_OK) != 0 || !realpath(path, target))) ||
        getrandom(&unique, sizeof unique, 0) < 0)
        return io_failure();
    path = exists ? target : path;
    snprintf(partial, sizeof partial, "%.*s.%" PRIx64 ".partial", (int)(basename(path) - path),
             path, unique);
    FILE *file = fopen(partial, "wbxe");
    if (!file)
        return io_failure();
    if (exists)
        fchmod(fileno(file), old.st_mode & 0777);
    ftr_status status = write_and_close(file, array, format);
    if (status == FTR_OK && rename(partial, path) != 0)
        status = io_failure();
    if (status != FTR_OK)
        unlink(partial);
    return status;
}

ftr_status ftr_npy_save(const char *path, ftr_array array, const ftr_npy_format *format) {
    if (!path)
        return ftr_fail(FTR_INVALID_ARGUMENT, "ftr_npy_save: the path is NULL");
    ftr_operand operand;
    ftr_hook_entry *entry = array_pin_on_host(array, &operand);
    if (!entry)
        return pin_status();
    ftr_status status = save(path, &operand, format ? format : &(ftr_npy_format){0});
    ftr_hook_unpin(entry);
    return status == FTR_OK ? FTR_OK : fail_in(path);
}
