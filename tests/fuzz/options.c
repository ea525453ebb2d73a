/* Any value of any option is taken, or refused with the list of what is allowed. */
#include <functrace.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char *value = strndup((const char *)bytes, size);
    const ftr_option *option;
    for (int i = 0; value && (option = ftr_option_at(i)); i++)
        if (ftr_option_set(option->name, value) != FTR_OK &&
            !strstr(ftr_last_error(), option->values))
            abort();
    free(value);
    return 0;
}
