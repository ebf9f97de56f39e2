/* A stored file, as `hpcmd analyze` reads it. Its length picks the options. */
#include <stdio.h>

#include "common/array.h"
#include "tests/fuzz/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const options[] = {"--top=50", "--json", "--html=page.html --overwrite"};
    char words[128];
    snprintf(words, sizeof words, "analyze %s %s", fuzz_file(data, size),
             options[size % COUNT_OF(options)]);
    CLAIM(fuzz_run_cli(words) <= 1);
    return 0;
}
