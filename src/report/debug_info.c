#include "report/debug_info.h"

#include "report/phrase.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <string.h>
#include <sys/stat.h>

/* From libstdc++. */
char *__cxa_demangle(const char *name, char *buffer, size_t *size, /* NOLINT(*-identifier) */
                     int *status);

struct unit_range {
    Dwarf_Addr start, end;
    Dwarf_Die unit;
};

struct debug_info {
    Dwfl *dwfl;
    Dwfl_Module *module;
    time_t built;
    bool indexed;
    Dwarf_Addr bias;
    struct unit_range *ranges; /* sorted */
    size_t range_count;
};

void debug_info_close(struct debug_info *info) {
    if (!info)
        return;
    dwfl_end(info->dwfl);
    free(info->ranges);
    free(info);
}

struct debug_info *debug_info_open(const struct module_entry *module, int64_t traced_at,
                                   const char **problem) {
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                             .find_debuginfo = dwfl_standard_find_debuginfo,
                                             .section_address = dwfl_offline_section_address};
    struct stat about;
    *problem = "it cannot be read here";
    if (stat(module->path, &about) != 0 || !S_ISREG(about.st_mode))
        return NULL;
    struct debug_info *info = checked(calloc(1, sizeof *info));
    info->built = about.st_mtime;
    info->dwfl = checked(dwfl_begin(&callbacks));
    info->module = dwfl_report_elf(info->dwfl, module->path, module->path, -1, 0, true);
    dwfl_report_end(info->dwfl, NULL, NULL);
    if (info->module) {
        const unsigned char *id;
        GElf_Addr unused;
        int size = dwfl_module_build_id(info->module, &id, &unused);
        if (module->build_id_size ? size >= (int)module->build_id_size &&
                                        memcmp(id, module->build_id, module->build_id_size) == 0
                                  : size <= 0 && about.st_mtime <= traced_at)
            return info;
        *problem = "it has changed since it was traced";
    }
    debug_info_close(info);
    return NULL;
}

static int compare_ranges(const void *left, const void *right) {
    const struct unit_range *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* libdw looks addresses up in .debug_aranges, which clang does not write. */
static void index_units(struct debug_info *info) {
    info->indexed = true;
    for (Dwarf_Die *unit = NULL; (unit = dwfl_module_nextcu(info->module, unit, &info->bias));) {
        Dwarf_Addr base, start, end;
        for (ptrdiff_t at = 0; (at = dwarf_ranges(unit, at, &base, &start, &end)) > 0;) {
            if (!start) /* code that the linker discarded */
                continue;
            info->ranges = grow(info->ranges, info->range_count, sizeof *info->ranges);
            info->ranges[info->range_count++] = (struct unit_range){start, end, *unit};
        }
    }
    if (info->ranges)
        qsort(info->ranges, info->range_count, sizeof *info->ranges, compare_ranges);
}

static int compare_address(const void *key, const void *item) {
    const struct unit_range *range = item;
    Dwarf_Addr address = *(const Dwarf_Addr *)key;
    return address < range->start ? -1 : address >= range->end;
}

enum { MAX_INLINED = 64, MAX_SCOPE_DEPTH = 256 };

struct inlining {
    Dwarf_Die functions[MAX_INLINED]; /* outermost first */
    int count;
};

/* dwarf_getscopes does not look inside a function that lacks the address, but that is where
 * OpenMP regions and lambdas are described. */
static bool find_functions(Dwarf_Die *parent, Dwarf_Addr address, struct inlining *found, int depth,
                           bool nested_too) {
    Dwarf_Die die;
    for (int end = depth < MAX_SCOPE_DEPTH ? dwarf_child(parent, &die) : 1; !end;
         end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        bool is_code = is_function || tag == DW_TAG_lexical_block;
        if (is_code && dwarf_haspc(&die, address) == 1) {
            if (is_function && found->count < MAX_INLINED)
                found->functions[found->count++] = die;
            find_functions(&die, address, found, depth + 1, false);
            return true;
        }
        if ((tag == DW_TAG_namespace || tag == DW_TAG_module || nested_too) &&
            find_functions(&die, address, found, depth + 1, nested_too))
            return true;
    }
    return false;
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
    return value;
}

static json_t *symbol_name(const struct debug_info *info, uint64_t address) {
    GElf_Off offset;
    GElf_Sym symbol;
    const char *name = dwfl_module_addrinfo(info->module, address, &offset, &symbol, 0, 0, 0);
    if (!name || offset >= symbol.st_size)
        return NULL;
    char *plain = checked(strndup(name, strcspn(name, "@")));
    char *demangled = strncmp(plain, "_Z", 2) == 0 ? __cxa_demangle(plain, NULL, NULL, NULL) : NULL;
    json_t *result = json_text(demangled ? demangled : plain);
    free(demangled);
    free(plain);
    return result;
}

static void add_frame(const struct debug_info *info, json_t *frames, json_t *function,
                      Dwarf_Die *unit, const char *file, Dwarf_Word line) {
    json_t *frame = json_object();
    set_field(frame, "function", function);
    if (file && line) {
        Dwarf_Attribute attribute;
        const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
        char *joined = NULL;
        if (*file != '/' && folder && *folder == '/' &&
            asprintf(&joined, "%s/%s", folder, file) < 0)
            checked(NULL);
        char *resolved = realpath(joined ? joined : file, NULL);
        struct stat about;
        set_field(frame, "file", json_text(resolved ? resolved : joined ? joined : file));
        set_field(frame, "line", json_count(line));
        if (resolved && stat(resolved, &about) == 0 && about.st_mtime > info->built)
            set_field(frame, "edited", json_true());
        free(resolved);
        free(joined);
    }
    json_array_append_new(frames, frame);
}

void debug_info_frames(struct debug_info *info, uint64_t address, bool with_lines, json_t *frames) {
    if (with_lines && !info->indexed)
        index_units(info);
    Dwarf_Addr pc = address - info->bias;
    struct unit_range *range =
        with_lines && info->ranges
            ? bsearch(&pc, info->ranges, info->range_count, sizeof *range, compare_address)
            : NULL;
    Dwarf_Die *unit = range ? &range->unit : NULL;
    Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, pc) : NULL;
    const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
    int number = 0;
    dwarf_lineno(row, &number);
    Dwarf_Word line = (Dwarf_Word)number;

    struct inlining found;
    found.count = 0;
    if (unit && !find_functions(unit, pc, &found, 0, false))
        find_functions(unit, pc, &found, 0, true);
    if (!found.count)
        add_frame(info, frames, symbol_name(info, address), unit, file, line);
    for (int i = found.count - 1; i >= 0; i--) {
        Dwarf_Die *function = &found.functions[i];
        const char *name = dwarf_diename(function);
        add_frame(info, frames, name ? json_text(name) : symbol_name(info, address), unit, file,
                  line);
        Dwarf_Files *files;
        file = dwarf_getsrcfiles(unit, &files, NULL) == 0
                   ? dwarf_filesrc(files, number_attribute(function, DW_AT_call_file), NULL, NULL)
                   : NULL;
        line = number_attribute(function, DW_AT_call_line);
    }
}
