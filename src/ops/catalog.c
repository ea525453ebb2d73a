#include "ops/catalog.h"

#include "array/local.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKETS = 1024, MAX_REGISTERED = 1 << 16 };

/* Look-ups take no lock: an op is linked in only when it is complete. */
static pthread_mutex_t catalog_lock = PTHREAD_MUTEX_INITIALIZER;
static struct op *_Atomic buckets[BUCKETS];
static struct op *registered[MAX_REGISTERED];
static _Atomic int registered_count;

/* The next letter that counts, in lower case, whatever the locale. */
static inline char next_letter(const char **name) {
    while (**name == '_')
        ++*name;
    char letter = *(*name)++;
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

bool names_match(const char *a, const char *b) {
    if (strcmp(a, b) == 0)
        return true;
    for (char letter; (letter = next_letter(&a)) == next_letter(&b);)
        if (!letter)
            return true;
    return false;
}

static struct op *_Atomic *bucket_for(const char *name) {
    unsigned hash = 0;
    for (char letter; (letter = next_letter(&name));)
        hash = hash * 31 + (unsigned char)letter;
    return &buckets[hash % BUCKETS];
}

static struct op *search(const char *name) {
    struct op *op = *bucket_for(name);
    while (op && !names_match(op->descriptor.name, name))
        op = op->next_in_bucket;
    return op;
}

static int count_attrs(const ftr_attr *attrs) {
    int count = 0;
    while (attrs && attrs[count].name)
        count++;
    return count;
}

static void link_in(struct op *op) {
    struct op *_Atomic *bucket = bucket_for(op->descriptor.name);
    op->attr_count = count_attrs(op->descriptor.attrs);
    op->next_in_bucket = *bucket;
    *bucket = op;
}

struct op *op_find(const char *name) {
    struct op *op = name ? search(name) : NULL;
    if (!op)
        ftr_fail(FTR_UNKNOWN_OP, "there is no op \"%s\"; `functrace ops` lists the built-in ones",
                 name ? name : "(null)");
    return op;
}

const ftr_op *ftr_op_at(int index) {
    if (index < 0 || index >= BUILT_IN_COUNT + registered_count)
        return NULL;
    return index < BUILT_IN_COUNT ? &built_in_ops[index].descriptor
                                  : &registered[index - BUILT_IN_COUNT]->descriptor;
}

static const char *fault_of(const ftr_op *op) {
    if (!op->cpu)
        return "it has no cpu kernel";
    if (op->inputs < 0 || op->outputs < 0 || op->optional_inputs < 0 ||
        (int64_t)op->inputs + op->optional_inputs + op->outputs > FTR_MAX_OPERANDS)
        return "its inputs and outputs must number from 0 to 4096";
    if (op->outputs && !op->inputs && !op->shape_rule)
        return "with no input to take its outputs' shape from, it needs a shape rule";
    if (op->dtypes & ~FTR_ANY_DTYPE)
        return "its dtypes must be made of FTR_DTYPE_BIT";
    if (count_attrs(op->attrs) > FTR_MAX_ATTRS)
        return "it has more than 16 attributes";
    for (const ftr_attr *attr = op->attrs; attr && attr->name; attr++) {
        if (attr->type < FTR_ATTR_INT || attr->type > FTR_ATTR_DTYPE || attr->count < 0 ||
            (attr->count && !attr->ints) ||
            (attr->type == FTR_ATTR_DTYPE && (uint64_t)attr->integer > FTR_F64))
            return "an attribute has no type, or a default that is not of its type";
        for (const ftr_attr *earlier = op->attrs; earlier < attr; earlier++)
            if (names_match(earlier->name, attr->name))
                return "two attributes have the same name, but for case and underscores";
    }
    return NULL;
}

/* One allocation holds a registered op and all that it points to. With no `room` this measures. */
struct copier {
    char *room;
    size_t used;
};

static void *copy_in(struct copier *copier, const void *from, size_t size) {
    void *to = copier->room && from ? memcpy(copier->room + copier->used, from, size) : NULL;
    copier->used += (size + 7) / 8 * 8;
    return to;
}

static const char *copy_text(struct copier *copier, const char *text) {
    return text ? copy_in(copier, text, strlen(text) + 1) : NULL;
}

static struct op *copy_op(struct copier *copier, const ftr_op *from) {
    struct op op = {.descriptor = *from};
    struct op *copy = copy_in(copier, &op, sizeof op); /* first, or Valgrind calls it lost */
    op.descriptor.name = copy_text(copier, from->name);
    op.descriptor.summary = copy_text(copier, from->summary);
    op.descriptor.dtypes = from->dtypes ? from->dtypes : FTR_DTYPE_BIT(FTR_F32);
    ftr_attr attrs[FTR_MAX_ATTRS + 1] = {{.name = NULL}};
    int count = count_attrs(from->attrs);
    for (int i = 0; i < count; i++) {
        attrs[i] = from->attrs[i];
        attrs[i].name = copy_text(copier, attrs[i].name);
        attrs[i].ints = copy_in(copier, attrs[i].ints, (size_t)attrs[i].count * sizeof(int64_t));
    }
    op.descriptor.attrs = copy_in(copier, attrs, (size_t)(count + 1) * sizeof *attrs);
    return copy ? memcpy(copy, &op, sizeof op) : NULL;
}

static ftr_status add(const ftr_op *descriptor) {
    if (search(descriptor->name))
        return ftr_fail(FTR_INVALID_ARGUMENT, "ftr_op_register: there is already an op \"%s\"",
                        search(descriptor->name)->descriptor.name);
    if (registered_count == MAX_REGISTERED)
        return ftr_fail(FTR_TOO_LARGE, "ftr_op_register: the limit is %d ops", MAX_REGISTERED);
    struct copier copier = {0};
    copy_op(&copier, descriptor);
    copier = (struct copier){.room = malloc(copier.used)};
    if (!copier.room)
        return ftr_fail(FTR_OUT_OF_MEMORY, "ftr_op_register: no memory");
    struct op *op = copy_op(&copier, descriptor);
    registered[registered_count] = op;
    link_in(op);
    registered_count++;
    return FTR_OK;
}

ftr_status ftr_op_register_sized(const ftr_op *given, size_t size) {
    ftr_op op = {0};
    if (given)
        memcpy(&op, given, size < sizeof op ? size : sizeof op);
    if (!op.name || !*op.name || strlen(op.name) > FTR_MAX_NAME)
        return ftr_fail(FTR_INVALID_ARGUMENT,
                        "ftr_op_register: an op needs a name of 1 to %d bytes", FTR_MAX_NAME);
    const char *fault = fault_of(&op);
    for (size_t i = sizeof op; i < size; i++)
        if (((const char *)given)[i])
            fault = "it uses a field from a newer functrace";
    if (fault)
        return ftr_fail(FTR_INVALID_ARGUMENT, "ftr_op_register: \"%s\": %s", op.name, fault);
    pthread_mutex_lock(&catalog_lock);
    ftr_status status = add(&op);
    pthread_mutex_unlock(&catalog_lock);
    return status;
}

static void lock(void) {
    pthread_mutex_lock(&catalog_lock);
}

static void unlock(void) {
    pthread_mutex_unlock(&catalog_lock);
}

__attribute__((constructor)) static void load(void) {
    for (int i = 0; i < BUILT_IN_COUNT; i++)
        link_in(&built_in_ops[i]);
    pthread_atfork(lock, unlock, unlock);
}
