/* Hosts that unload plugins, and hosts with a SIGSEGV handler of their own. The handler is
 * installed `before` or `after` the library's. */
#include "workload.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, FAULTS = 20 };

static void run_plugin(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/lib%s.so", argument, name);
    void *plugin = dlopen(path, RTLD_NOW);
    EXPECT(plugin);
    ftr_array (*run)(ftr_array, bool) = dlsym(plugin, "plugin_run");
    ftr_array x = vector(8), y = run(x, faulty); /* @into_plugin */
    EXPECT(dlclose(plugin) == 0 && !dlopen(path, RTLD_NOW | RTLD_NOLOAD));
    consume(y);
    ftr_array_free(x);
}

/* Each is likely to be loaded where the last one was. */
static void plugins(void) {
    run_plugin("plugin_square");
    run_plugin("plugin_negate");
    run_plugin("plugin_square");
}

static char *page;
static struct sigaction older;
static sigjmp_buf safety;
static volatile sig_atomic_t handled;

static void install(void (*handler)(int, siginfo_t *, void *)) {
    page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (strcmp(argument, "after") == 0)
        consume(vector(1));
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
    EXPECT(sigaction(SIGSEGV, &action, &older) == 0);
    EXPECT(ftr_op_register(&triple_op) == FTR_OK);
}

static void touch_page(void) {
    mprotect(page, PAGE, PROT_NONE);
    *(volatile char *)page = 1; /* @touch */
}

/* The handler must get each of its own faults, inside kernels and out, and none of the traps. */
static void work_among_faults(void (*fault)(void)) {
    inside_kernel = fault;
    for (int i = 0; i < FAULTS; i += 2) {
        work(8, faulty && i == FAULTS / 2);
        fault();
    }
    EXPECT(handled == FAULTS);
}

static void open_page(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    if (info->si_addr != page)
        _exit(3);
    handled++;
    mprotect(page, PAGE, PROT_READ | PROT_WRITE);
}

static void unprotects(void) {
    install(open_page);
    work_among_faults(touch_page);
}

static void jump_to_safety(int number, siginfo_t *info, void *context) {
    open_page(number, info, context);
    siglongjmp(safety, 1);
}

static void probe_page(void) {
    if (!sigsetjmp(safety, true))
        touch_page();
}

static void jumps(void) {
    install(jump_to_safety);
    work_among_faults(probe_page);
}

static void jumps_out_of_the_op(void) {
    static ftr_array x, y;
    install(jump_to_safety);
    x = vector(8), y = vector(8);
    inside_kernel = touch_page;
    if (!sigsetjmp(safety, true))
        ftr_op_run("triple", &x, 1, &y, 1, NULL);
    EXPECT(handled == 1);
    inside_kernel = NULL;
    consume(x);
    consume(y);
    work(8, faulty);
}

static void pass_to_older(int number, siginfo_t *info, void *context) {
    if (older.sa_flags & SA_SIGINFO)
        older.sa_sigaction(number, info, context);
    else
        sigaction(number, &older, NULL);
}

static void open_page_or_pass(int number, siginfo_t *info, void *context) {
    (info->si_addr == page ? open_page : pass_to_older)(number, info, context);
}

static void chains(void) {
    install(open_page_or_pass);
    work_among_faults(touch_page);
}

static void (*last_act)(int, siginfo_t *, void *);

static void say_goodbye(int number, siginfo_t *info, void *context) {
    if (write(STDOUT_FILENO, "goodbye\n", 8) == 8)
        last_act(number, info, context);
}

static void crash_with(void (*act)(int, siginfo_t *, void *)) {
    last_act = act;
    install(say_goodbye);
    inside_kernel = faulty ? touch_page : NULL;
    work(8, false);
}

#define ENDING(name, statement)                                                                    \
    static void name##_now(int number, siginfo_t *info, void *context) {                           \
        (void)number, (void)info, (void)context;                                                   \
        statement;                                                                                 \
    }                                                                                              \
    static void name(void) {                                                                       \
        crash_with(name##_now);                                                                    \
    }
ENDING(exits, _exit(9))
ENDING(aborts, abort())
ENDING(raises_again, (signal(number, SIG_DFL), raise(number)))
ENDING(passes_on, pass_to_older(number, info, context))

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {SCENARIO(plugins),   SCENARIO(unprotects),
                                         SCENARIO(jumps),     SCENARIO(jumps_out_of_the_op),
                                         SCENARIO(chains),    SCENARIO(exits),
                                         SCENARIO(aborts),    SCENARIO(raises_again),
                                         SCENARIO(passes_on), {0}};
    int status = play(scenarios, argc, argv);
    print_digest();
    return status;
}
