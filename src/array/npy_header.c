#include "array/npy_header.h"

#include "formulas/dtype.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static char kind_letter(ftr_dtype dtype) {
    if (dtype == FTR_BOOL)
        return 'b';
    return (char)(dtype_is_float(dtype) ? 'f' : dtype_is_signed(dtype) ? 'i' : 'u');
}

static bool accept(const char **at, const char *token) {
    *at += strspn(*at, " \t\r\n");
    bool found = strncmp(*at, token, strlen(token)) == 0;
    *at += found ? strlen(token) : 0;
    return found;
}

static bool accept_string(const char **at, char *text, size_t capacity) {
    const char *quote = accept(at, "'") ? "'" : accept(at, "\"") ? "\"" : NULL;
    size_t length = quote ? strcspn(*at, quote) : 0;
    if (!quote || !(*at)[length] || length >= capacity)
        return false;
    memcpy(text, *at, length);
    text[length] = '\0';
    *at += length + 1;
    return true;
}

static ftr_status damaged(const char *expected) {
    return ftr_fail(FTR_BAD_FILE, "the header is damaged: expected %s", expected);
}

static ftr_status parse_descr(const char **at, struct npy_header *header) {
    char text[32];
    if (accept(at, "["))
        return ftr_fail(FTR_BAD_DTYPE, "structured dtypes are not supported");
    if (!accept_string(at, text, sizeof text))
        return damaged("a dtype such as '<f4'");
    const char *type = text + (*text && strchr("<>|=", *text));
    header->big_endian = *text == '>';
    for (ftr_dtype dtype = FTR_BOOL; dtype <= FTR_F64; dtype++) {
        const char name[] = {kind_letter(dtype), (char)('0' + dtype_size(dtype)), '\0'};
        if (dtype != FTR_BF16 && strcmp(type, name) == 0) {
            header->dtype = dtype;
            return FTR_OK;
        }
    }
    return ftr_fail(FTR_BAD_DTYPE, "dtype '%s' is not bool, an integer or a float of up to 64 bits",
                    text);
}

static ftr_status parse_order(const char **at, struct npy_header *header) {
    header->column_major = accept(at, "True");
    return header->column_major || accept(at, "False") ? FTR_OK : damaged("True or False");
}

static ftr_status parse_shape(const char **at, struct npy_header *header) {
    if (!accept(at, "("))
        return damaged("a shape in brackets");
    for (header->rank = 0; !accept(at, ")");) {
        if (!isdigit((unsigned char)**at))
            return damaged("a size");
        if (header->rank == FTR_MAX_RANK)
            return ftr_fail(FTR_BAD_SHAPE, "the rank is over %d", FTR_MAX_RANK);
        errno = 0;
        header->shape[header->rank++] = strtoll(*at, (char **)at, 10);
        if (errno)
            return ftr_fail(FTR_TOO_LARGE, "a size does not fit in 64 bits");
        accept(at, "L"); /* Python 2 */
        if (!accept(at, ",") && **at != ')')
            return damaged("a comma between sizes");
    }
    return FTR_OK;
}

ftr_status npy_header_parse(const char *text, struct npy_header *header) {
    static const struct {
        const char *key;
        ftr_status (*parse)(const char **at, struct npy_header *header);
    } fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    unsigned seen = 0;
    if (!accept(&text, "{"))
        return damaged("'{'");
    while (!accept(&text, "}")) {
        char key[16];
        int field = accept_string(&text, key, sizeof key) && accept(&text, ":") ? 2 : -1;
        while (field >= 0 && strcmp(key, fields[field].key) != 0)
            field--;
        if (field < 0 || seen >> field & 1)
            return damaged("'descr', 'fortran_order' and 'shape', once each");
        seen |= 1U << field;
        ftr_status status = fields[field].parse(&text, header);
        if (status != FTR_OK)
            return status;
        if (!accept(&text, ",") && *text != '}')
            return damaged("a comma between fields");
    }
    return seen == 7 ? FTR_OK : damaged("'descr', 'fortran_order' and 'shape', once each");
}

void npy_header_print(FILE *out, const struct npy_header *header) {
    int64_t size = dtype_size(header->dtype);
    fprintf(out, "{'descr': '%c%c%d', 'fortran_order': %s, 'shape': (",
            size == 1            ? '|'
            : header->big_endian ? '>'
                                 : '<',
            kind_letter(header->dtype), (int)size, header->column_major ? "True" : "False");
    for (int axis = 0; axis < header->rank; axis++)
        fprintf(out, "%s%" PRId64, axis ? ", " : "", header->shape[axis]);
    fputs(header->rank == 1 ? ",), }" : "), }", out);
}
