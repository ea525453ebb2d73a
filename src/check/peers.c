#include "check/peers.h"

#include "check/segment.h"

#include "trace/notice.h"

#include <stdatomic.h>
#include <stdint.h>
#if HAVE_VALGRIND
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_MAKE_MEM_DEFINED(start, size) 0
#define VALGRIND_MAKE_MEM_NOACCESS(start, size) 0
#define VALGRIND_CHECK_MEM_IS_ADDRESSABLE(start, size) 0
#define VALGRIND_DISABLE_ERROR_REPORTING (void)0
#define VALGRIND_ENABLE_ERROR_REPORTING (void)0
#endif

/* Defined only in a program built with those sanitizers. */
/* NOLINTBEGIN(*-reserved-identifier) */
extern void __asan_poison_memory_region(const volatile void *start, size_t size)
    __attribute__((weak));
extern void __asan_unpoison_memory_region(const volatile void *start, size_t size)
    __attribute__((weak));
extern void __lsan_ignore_object(const void *object) __attribute__((weak));
/* NOLINTEND(*-reserved-identifier) */

bool peer_is_watching;

void peers_start(void) {
    peer_is_watching = __asan_poison_memory_region || RUNNING_ON_VALGRIND;
}

/* Defined, not just addressable: Valgrind cannot know that a store to one mapping reaches all. */
void peers_allow(const char *start, size_t size, size_t stride) {
    for (int mapping = 0; peer_is_watching && mapping < MAPPINGS; mapping++, start += stride) {
        if (__asan_unpoison_memory_region)
            __asan_unpoison_memory_region(start, size);
        (void)VALGRIND_MAKE_MEM_DEFINED(start, size);
    }
}

void peers_forbid(const char *start, size_t size, size_t stride) {
    for (int mapping = 0; peer_is_watching && mapping < MAPPINGS; mapping++, start += stride) {
        if (__asan_poison_memory_region)
            __asan_poison_memory_region(start, size);
        (void)VALGRIND_MAKE_MEM_NOACCESS(start, size);
    }
}

/* What is allowed begins at a multiple of 32. */
void peers_forbid_alike(const char *to, const char *from, size_t size, size_t stride) {
    peers_look_away();
    for (size_t at = 0; RUNNING_ON_VALGRIND && at < size;) {
        uintptr_t bad = VALGRIND_CHECK_MEM_IS_ADDRESSABLE(from + at, size - at);
        if (!bad)
            break;
        size_t first = bad - (uintptr_t)from;
        for (at = (first | 31) + 1; at < size && VALGRIND_CHECK_MEM_IS_ADDRESSABLE(from + at, 1);)
            at += 32;
        for (size_t mapping = 0; mapping < MAPPINGS; mapping++)
            (void)VALGRIND_MAKE_MEM_NOACCESS(to + mapping * stride + first, at - first);
    }
    peers_look_back();
}

void peers_warn_of_resuming(void) {
    static _Atomic bool warned;
    if (RUNNING_ON_VALGRIND && !atomic_exchange(&warned, true))
        notice("to go on correctly after this trap, Valgrind needs "
               "--px-default=allregs-at-mem-access");
}

void peers_excuse(const void *block) {
    if (__lsan_ignore_object)
        __lsan_ignore_object(block);
}

/* AddressSanitizer intercepts memcpy. */
void peers_copy_unseen(void *to, const void *from, size_t size) {
    peers_look_away();
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    peers_look_back();
}

void peers_set_reporting(bool on) {
    if (on)
        VALGRIND_ENABLE_ERROR_REPORTING;
    else
        VALGRIND_DISABLE_ERROR_REPORTING;
}
