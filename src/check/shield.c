#include "check/shield.h"

#include "check/fault.h"
#include "trace/findings.h"
#include "trace/stack.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <uthash.h>

/* A shield splits each of its mappings in three, and vm.max_map_count is the program's too. */
enum { OPEN = PROT_READ | PROT_WRITE, MAX_SHIELDS = 3072 };

struct shield {
    const char *start; /* the key */
    struct range pages;
    size_t stride;
    unsigned mappings; /* a bit for each */
    int protection;
    struct region whole; /* the owner's */
    bool stops_every_load;
    struct region only[2]; /* otherwise, the first and the latest that it was asked to stop */
    struct finding model;
    UT_hash_handle hh;
};

pthread_mutex_t shield_lock = PTHREAD_MUTEX_INITIALIZER;
static struct shield *shields;
static uint64_t changes;

static bool protect(const struct shield *shield, int from, int to) {
    int saved_errno = errno;
    bool done = true;
    for (int mapping = 0; mapping < MAPPINGS; mapping++) {
        int most = mapping ? PROT_READ : OPEN;
        if (shield->mappings >> mapping & 1 && (from & most) != (to & most))
            done &= mprotect(shield->pages.start + mapping * shield->stride, shield->pages.size,
                             to & most) == 0;
    }
    changes++;
    errno = saved_errno;
    return done;
}

static bool set_protection(struct shield *shield, int protection) {
    bool done = protect(shield, shield->protection, protection);
    shield->protection = protection;
    return done;
}

static struct shield *add_shield(const struct shield_order *order) {
    uint64_t bytes = order->owner->entry.bytes;
    struct range pages = arena_own_pages(order->start, block_size(bytes));
    struct shield *shield =
        pages.size && HASH_COUNT(shields) < MAX_SHIELDS ? malloc(sizeof *shield) : NULL;
    if (!shield)
        return NULL;
    *shield = (struct shield){.start = order->start,
                              .pages = pages,
                              .stride = mapping_distance(bytes, 1),
                              .protection = OPEN,
                              .whole = region_of(order->owner)};
    HASH_ADD_PTR(shields, start, shield);
    if (shield->hh.tbl)
        return shield;
    free(shield);
    return NULL;
}

static bool strengthen(struct shield *shield, const struct shield_order *order) {
    bool stopped_loads = shield->protection == PROT_NONE;
    /* Under the lock, since an op that begins later counts itself and then allows loads. */
    bool stops_loads = order->stops_loads && !(order->only && order->owner->users);
    if (stopped_loads && !stops_loads)
        return true;
    finding_copy(&shield->model, order->model);
    shield->stops_every_load = !order->only || (stopped_loads && shield->stops_every_load);
    if (order->only)
        shield->only[1] = shield->only[stopped_loads] = *order->only;
    unsigned mappings =
        order->start == order->owner->entry.host ? order->owner->history & HISTORY_SEEN : 1;
    if (mappings != shield->mappings)
        set_protection(shield, OPEN);
    shield->mappings = mappings;
    if (set_protection(shield, stops_loads ? PROT_NONE : PROT_READ))
        return true;
    set_protection(shield, OPEN);
    return false;
}

bool shield_put(struct thread *thread, const struct shield_order *order) {
    struct shield *shield;
    fault_keep_handler(thread);
    pthread_mutex_lock(&shield_lock);
    HASH_FIND_PTR(shields, &order->start, shield);
    bool done = (shield || (shield = add_shield(order))) && strengthen(shield, order);
    pthread_mutex_unlock(&shield_lock);
    return done;
}

void shield_remove(const char *start) {
    struct shield *shield;
    pthread_mutex_lock(&shield_lock);
    HASH_FIND_PTR(shields, &start, shield);
    if (shield) {
        set_protection(shield, OPEN);
        HASH_DEL(shields, shield);
    }
    pthread_mutex_unlock(&shield_lock);
    free(shield);
}

void shield_allow_loads(const char *start) {
    struct shield *shield;
    pthread_mutex_lock(&shield_lock);
    HASH_FIND_PTR(shields, &start, shield);
    if (shield)
        set_protection(shield, shield->protection | PROT_READ);
    pthread_mutex_unlock(&shield_lock);
}

static struct shield *shield_at(const char *address) {
    struct shield *shield = shields;
    while (shield && (size_t)(address - shield->pages.start) >= shield->pages.size)
        shield = shield->hh.next;
    return shield;
}

/* A store through a read-only address is left to trap again, as such a store always does. */
static bool is_forbidden(const struct shield *shield, const struct arena_address *address,
                         bool is_store) {
    int64_t offset = address->writable - shield->start;
    if (is_store)
        return address->mapping == 0;
    return shield->stops_every_load || region_holds(shield->only[0], offset) ||
           region_holds(shield->only[1], offset);
}

bool shield_take_fault(struct thread *thread, const struct arena_address *address, bool is_store,
                       const ucontext_t *context) {
    struct finding finding;
    pthread_mutex_lock(&shield_lock);
    struct shield *shield = shield_at(address->writable);
    bool is_cause = shield && shield->mappings >> address->mapping & 1 &&
                    (shield->protection == PROT_NONE ||
                     (shield->protection == PROT_READ && is_store && address->mapping == 0));
    bool forbidden = is_cause && is_forbidden(shield, address, is_store);
    if (forbidden) {
        int64_t offset = address->writable - shield->start - shield->whole.offset;
        finding_copy(&finding, &shield->model);
        finding_set_elements(&finding, shield->whole.layout, (struct tally){0, offset, offset});
    }
    bool opened = is_cause && set_protection(shield, forbidden && is_store ? OPEN : PROT_READ);
    /* Another thread may have lifted a shield between the fault and now. */
    bool raced = !is_cause && !(is_store && address->mapping) && thread->shield_changes != changes;
    thread->shield_changes = changes;
    pthread_mutex_unlock(&shield_lock);
    if (forbidden) {
        finding_stamp(&finding, thread);
        finding_set_call(&finding, innermost_call(thread));
        finding.site.evidence = is_store ? EVIDENCE_STORE : EVIDENCE_LOAD;
        finding.site.at = stack_capture_fault(context);
        finding_announce(thread, innermost_call(thread), &finding);
    }
    return opened || raced;
}

void shields_lower_all(void) {
    for (const struct shield *shield = shields; shield; shield = shield->hh.next)
        protect(shield, shield->protection, shield->protection | PROT_READ);
}

void shields_raise_all(void) {
    for (const struct shield *shield = shields; shield; shield = shield->hh.next)
        protect(shield, OPEN, shield->protection);
}
