/* Writing the page. Its files are assembled into the command, which so needs none at run time. */
#include "report/html.h"
#include "report/html_tables.h"

#define TEXT(text) ".ascii \"" text "\"\n"
#define FILE_OF_PAGE(name) ".incbin \"" PAGE_FOLDER "/" name "\"\n"

// clang-format off
__asm__(".pushsection .rodata\n"
        "page_before_data:\n"
        FILE_OF_PAGE("head.html")
        TEXT("<style>") FILE_OF_PAGE("style.css") TEXT("</style>")
        FILE_OF_PAGE("body.html")
        TEXT("<script type=application/json id=data>")
        ".byte 0\n"
        "page_after_data:\n"
        TEXT("</script><script type=module>")
        FILE_OF_PAGE("parts.js")
        FILE_OF_PAGE("stacks.js")
        FILE_OF_PAGE("findings.js")
        FILE_OF_PAGE("timeline.js")
        FILE_OF_PAGE("flame.js")
        FILE_OF_PAGE("arrays.js")
        FILE_OF_PAGE("ops.js")
        FILE_OF_PAGE("main.js")
        TEXT("</script>\\n")
        ".byte 0\n"
        ".popsection");
// clang-format on

__attribute__((visibility("hidden"))) extern const char page_before_data[], page_after_data[];

static int write_escaped(const char *text, size_t length, void *out) {
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '<')
            fputs(ESCAPED_ANGLE, out);
        else
            fputc(text[i], out);
    }
    return 0;
}

void html_print(FILE *out, const json_t *data, bool everything) {
    (void)everything;
    fputs(page_before_data, out);
    json_dump_callback(data, write_escaped, out, PAGE_JSON);
    fputs(page_after_data, out);
}
