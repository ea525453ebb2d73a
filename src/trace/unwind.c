#include "trace/unwind.h"

#include "trace/format.h"
#include "trace/notice.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#define UNW_LOCAL_ONLY
#include <libunwind.h>

#define QUOTED(name) #name
#define SYMBOL(name) QUOTED(name)

static struct library {
    __typeof__(unw_init_local2) *init;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_register;
    __typeof__(unw_get_save_loc) *get_location;
    __typeof__(unw_get_proc_info_by_ip) *get_procedure;
    __typeof__(unw_flush_cache) *flush;
    __typeof__(unw_get_accessors) *get_accessors;
    unw_addr_space_t *space;
} unwind;

static __typeof__(((unw_accessors_t *)0)->access_mem) usual_access;
static _Atomic pthread_t unwinding; /* the thread that is in libunwind for the tracer, if any */
static uintptr_t readable_page;

/* libunwind tests addresses by writing them to a pipe. If the program has closed that pipe and
 * reused its numbers, libunwind would read and close the program's own files. */
__attribute__((no_sanitize("address", "thread"))) static int
access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write, void *arg) {
    if (write || unwinding != pthread_self())
        return usual_access(space, address, value, write, arg);
    uintptr_t last_page = (address + sizeof *value - 1) & -(uintptr_t)TRACE_PAGE;
    if (!readable_page || last_page != readable_page || address < last_page) {
        struct iovec to = {value, sizeof *value}, from = {(void *)address, sizeof *value};
        long read = syscall(SYS_process_vm_readv, getpid(), &to, 1UL, &from, 1UL, 0UL);
        if (read != sizeof *value && (read >= 0 || errno == EFAULT))
            return -UNW_EINVAL;
        readable_page = last_page;
    }
    typedef unw_word_t __attribute__((aligned(1))) unaligned_word;
    *value = *(const unaligned_word *)address;
    return 0;
}

static void begin_unwinding(void) {
    readable_page = 0;
    unwinding = pthread_self();
}

/* libunwind exports backtrace and every _Unwind_ function. Linked in the usual way, it could take
 * over the host's C++ exceptions; loaded privately, nobody else sees them. */
bool unwind_load(pthread_mutex_t *lock) {
    struct library found;
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    if (library && (found.init = dlsym(library, SYMBOL(unw_init_local2))) &&
        (found.step = dlsym(library, SYMBOL(unw_step))) &&
        (found.get_register = dlsym(library, SYMBOL(unw_get_reg))) &&
        (found.get_location = dlsym(library, SYMBOL(unw_get_save_loc))) &&
        (found.get_procedure = dlsym(library, SYMBOL(unw_get_proc_info_by_ip))) &&
        (found.flush = dlsym(library, SYMBOL(unw_flush_cache))) &&
        (found.get_accessors = dlsym(library, SYMBOL(unw_get_accessors))) &&
        (found.space = dlsym(library, SYMBOL(unw_local_addr_space)))) {
        pthread_mutex_lock(lock);
        unwind = found;
        unw_accessors_t *accessors = unwind.get_accessors(*unwind.space);
        if (!usual_access) {
            usual_access = accessors->access_mem;
            accessors->access_mem = access_memory;
        }
        pthread_mutex_unlock(lock);
        return true;
    }
    notice("findings will have no stacks: %s", dlerror());
    return false;
}

void unwind_forget(void) {
    if (unwind.space)
        unwind.flush(*unwind.space, 0, 0);
}

static uintptr_t read_register(unw_cursor_t *cursor, int number) {
    unw_word_t value = 0;
    unwind.get_register(cursor, number, &value);
    return value;
}

static uintptr_t saved_at(unw_cursor_t *cursor, int number) {
    unw_save_loc_t location;
    bool in_memory =
        unwind.get_location(cursor, number, &location) == 0 && location.type == UNW_SLT_MEMORY;
    return in_memory ? location.u.addr : 0;
}

/* libunwind applies rules but does not show them. So it steps once with the true stack pointer
 * and decoys in the other registers, and where it lands tells which rule it used. */
static struct frame_rule probe(uintptr_t pc, uintptr_t sp) {
    enum { WORDS = 64, MIDDLE = WORDS / 2 };
    static uintptr_t around_bp[WORDS], landing[2 * WORDS], elsewhere[WORDS];
    static ucontext_t context;
    const struct frame_rule other = {.kind = FRAME_OTHER};

    unw_proc_info_t procedure;
    if (unwind.get_procedure(*unwind.space, pc - 1, &procedure, NULL) != 0)
        return other;
    for (int i = 0; i < WORDS; i++) {
        around_bp[i] = (uintptr_t)&landing[MIDDLE + i];
        elsewhere[i] = landing[i] = landing[WORDS + i] = (uintptr_t)&elsewhere[MIDDLE];
    }
    greg_t *registers = context.uc_mcontext.gregs;
    for (int i = 0; i < REG_RIP; i++)
        registers[i] = (greg_t)&elsewhere[MIDDLE];
    uintptr_t bp = (uintptr_t)&around_bp[MIDDLE];
    registers[REG_RBP] = (greg_t)bp;
    registers[REG_RSP] = (greg_t)sp;
    registers[REG_RIP] = (greg_t)pc;

    unw_cursor_t cursor;
    int stepped = unwind.init(&cursor, &context, 0) == 0 ? unwind.step(&cursor) : -1;
    if (stepped <= 0)
        return stepped == 0 ? (struct frame_rule){.kind = FRAME_OUTERMOST} : other;
    uintptr_t cfa = read_register(&cursor, UNW_REG_SP);
    uintptr_t bp_at = saved_at(&cursor, UNW_X86_64_RBP);
    if (saved_at(&cursor, UNW_REG_IP) != cfa - 8)
        return other;
    if (cfa == bp + 16 && bp_at == bp)
        return (struct frame_rule){.kind = FRAME_POINTER};
    if (cfa - around_bp[0] < sizeof around_bp && bp_at == bp)
        return (struct frame_rule){FRAME_REALIGNED, (int32_t)(cfa - around_bp[MIDDLE]), 0};
    bool on_decoy = cfa - (uintptr_t)around_bp <= sizeof around_bp ||
                    cfa - (uintptr_t)landing <= sizeof landing ||
                    cfa - (uintptr_t)elsewhere <= sizeof elsewhere;
    bool bp_kept = bp_at == (uintptr_t)&registers[REG_RBP], bp_saved = bp_at >= sp && bp_at < cfa;
    if (on_decoy || cfa <= sp || cfa - sp > 1 << 20 || !(bp_kept || bp_saved))
        return other;
    return (struct frame_rule){FRAME_FIXED, (int32_t)(cfa - sp),
                               bp_saved ? (int32_t)(bp_at - cfa) : 0};
}

struct frame_rule unwind_learn_rule(uintptr_t pc, uintptr_t sp) {
    begin_unwinding();
    struct frame_rule rule = probe(pc, sp);
    unwinding = 0;
    return rule;
}

int unwind_walk(const ucontext_t *context, bool faulted, uintptr_t *addresses, int capacity) {
    static ucontext_t copy;
    memcpy(copy.uc_mcontext.gregs, context->uc_mcontext.gregs, sizeof copy.uc_mcontext.gregs);
    unw_cursor_t cursor;
    if (unwind.init(&cursor, &copy, faulted ? UNW_INIT_SIGNAL_FRAME : 0) != 0)
        return 0;
    int count = 0;
    begin_unwinding();
    for (bool interrupted = faulted; count < capacity;) {
        addresses[count++] = read_register(&cursor, UNW_REG_IP) - !interrupted;
        if (unwind.step(&cursor) <= 0)
            break;
        /* A call leaves its return address just below the stack pointer; a signal does not. */
        interrupted = saved_at(&cursor, UNW_REG_IP) != read_register(&cursor, UNW_REG_SP) - 8;
    }
    unwinding = 0;
    return count;
}
