#include "array/residency.h"

#include "device/device.h"

enum { HOST_BIT = 1U << FTR_CPU };

struct residency {
    void *special[DEVICE_COUNT];
    unsigned current; /* a bit for each device; none for an output that is not yet written */
    /* Operands that wait to be written back, and the span of the first. An op inside a kernel
     * must not upload over what that kernel has written. */
    int pending;
    int64_t pending_start, pending_end;
};

static void let_host_lead(ftr_hook_entry *entry, struct residency *residency) {
    residency->current = HOST_BIT;
    ftr_hook_current(entry, FTR_HOOK_HOST_CURRENT, 0);
}

static ftr_status make_host_current(ftr_hook_entry *entry, struct residency *residency) {
    ftr_hook_entry *owner = entry->owner;
    if (residency->current & HOST_BIT)
        return FTR_OK;
    TRY(ftr_hook_allocate_host(owner));
    if (residency->current) {
        ftr_device device = (ftr_device)__builtin_ctz(residency->current);
        TRY(device_backend(device)->sync());
        ftr_hook_current(entry, FTR_HOOK_HOST_CURRENT, 0);
        TRY(device_backend(device)->download(owner->host, residency->special[device],
                                             owner->bytes));
        ftr_hook_transfer(entry, false, owner->bytes);
        ftr_hook_current(entry, FTR_HOOK_BOTH_CURRENT, 0);
    }
    residency->current |= HOST_BIT;
    return FTR_OK;
}

ftr_status host_acquire_slowly(ftr_hook_entry *entry, bool writing) {
    struct residency *residency = state_of(entry->owner)->residency;
    pthread_mutex_lock(&device_lock);
    ftr_status status = make_host_current(entry, residency);
    if (status == FTR_OK && writing)
        let_host_lead(entry, residency);
    pthread_mutex_unlock(&device_lock);
    return status;
}

static ftr_status upload(ftr_hook_entry *entry, const struct backend *backend, int64_t start,
                         int64_t end) {
    struct residency *residency = state_of(entry->owner)->residency;
    TRY(make_host_current(entry, residency));
    if (start == end)
        return FTR_OK;
    TRY(backend->upload((char *)residency->special[backend->device] + start,
                        entry->owner->host + start, (size_t)(end - start)));
    ftr_hook_transfer(entry, true, (uint64_t)(end - start));
    return FTR_OK;
}

static ftr_status upload_view(ftr_hook_entry *entry, const struct backend *backend, bool writing) {
    struct residency *residency = state_of(entry->owner)->residency;
    int64_t start = entry->offset + shape_of(entry)->low;
    int64_t end = entry->offset + shape_of(entry)->high;
    if (!residency->pending || start < residency->pending_start || end > residency->pending_end)
        TRY(upload(entry, backend, start, end));
    let_host_lead(entry, residency);
    if (writing && !residency->pending++) {
        residency->pending_start = start;
        residency->pending_end = end;
    }
    return FTR_OK;
}

ftr_status device_acquire(ftr_hook_entry *entry, const struct backend *backend, bool writing,
                          uint32_t op, void **first, bool *write_back) {
    ftr_hook_entry *owner = entry->owner;
    struct residency *residency = state_of(owner)->residency;
    if (!residency) {
        if (!(residency = calloc(1, sizeof *residency)))
            return ftr_fail(FTR_OUT_OF_MEMORY, "no memory to put an array on a device");
        residency->current = owner->host ? HOST_BIT : 0;
        /* A host op counts itself and then looks here; this stores here and then counts. */
        state_of(owner)->residency = residency;
    }
    void **special = &residency->special[backend->device];
    if (!*special) {
        TRY(ftr_hook_allocate_special(owner, backend->allocate, op, special));
        if (!backend->allocate) /* NaN or -1, so that a missing transfer shows */
            memset(*special, 0xFF, owner->bytes);
    }
    *first = (char *)*special + entry->offset;
    *write_back = false;
    if (!shape_of(entry)->operand.count) /* it uses no element, so it makes no pointer stale */
        return FTR_OK;

    unsigned bit = 1U << backend->device;
    if (state_of(owner)->host_writers & PARTIAL_POINTER && covers_buffer(entry))
        state_of(owner)->host_writers &= ~PARTIAL_POINTER;
    bool host_leads =
        owner->flags & FTR_HOOK_BORROWED || state_of(owner)->host_writers || residency->pending;
    *write_back = host_leads && writing;
    if (host_leads)
        return upload_view(entry, backend, writing);
    bool is_stale = residency->current && !(residency->current & bit);
    if (is_stale)
        TRY(upload(entry, backend, 0, (int64_t)owner->bytes));
    if (writing || is_stale)
        ftr_hook_current(entry, writing ? FTR_HOOK_DEVICE_CURRENT : FTR_HOOK_BOTH_CURRENT, op);
    residency->current = writing ? bit : residency->current | bit;
    return FTR_OK;
}

/* Only the view's own elements go back: what lies between them may be another thread's. */
ftr_status device_write_back(ftr_hook_entry *entry, const struct backend *backend, bool written) {
    const struct shape *shape = shape_of(entry);
    struct residency *residency = state_of(entry->owner)->residency;
    size_t bytes = (size_t)(shape->high - shape->low);
    const char *source = (char *)residency->special[backend->device] + entry->offset + shape->low;
    ftr_operand to = shape->operand, from = shape->operand;
    to.data = entry->owner->host + entry->offset;
    let_host_lead(entry, residency);
    residency->pending--;
    if (!bytes || !written)
        return FTR_OK;
    ftr_hook_transfer(entry, false, bytes);
    if (to.dense)
        return backend->download(to.data, source, bytes);
    char *span = malloc(bytes);
    if (!span)
        return ftr_fail(FTR_OUT_OF_MEMORY, "no host memory to download %zu bytes", bytes);
    ftr_status status = backend->download(span, source, bytes);
    from.data = span - shape->low;
    if (status == FTR_OK)
        host_copy(&to, &from);
    free(span);
    return status;
}

bool residency_peek(const ftr_hook_entry *owner, void *to, int64_t start, size_t bytes) {
    pthread_mutex_lock(&device_lock); /* another thread may be putting part of it on a device */
    const struct residency *residency = state_of(owner)->residency;
    unsigned current = residency ? residency->current : HOST_BIT;
    ftr_status status = FTR_OK;
    if (current & HOST_BIT && owner->host) {
        memcpy(to, owner->host + start, bytes);
    } else if (current > HOST_BIT && bytes) {
        ftr_device device = (ftr_device)__builtin_ctz(current);
        status =
            device_backend(device)->download(to, (char *)residency->special[device] + start, bytes);
    }
    pthread_mutex_unlock(&device_lock);
    return status == FTR_OK;
}

void residency_release(ftr_hook_entry *owner) {
    struct residency *residency = state_of(owner)->residency;
    pthread_mutex_lock(&device_lock);
    for (ftr_device device = FTR_SIM; device <= FTR_CUDA; device++) {
        if (!residency->special[device])
            continue;
        if (device_backend(device)->wait)
            device_backend(device)->wait();
        ftr_hook_free_special(owner, device_backend(device)->release, residency->special[device]);
    }
    pthread_mutex_unlock(&device_lock);
    free(residency);
}
