/* Any config file either gives settings within their ranges, or an error. */
#include <assert.h>
#include <string.h>
#include <sys/mman.h>

#include "exporter/cli/settings_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_ranges(const struct settings *settings)
{
    for (const struct setting *setting = settings_table; setting->variable; setting++) {
        uint64_t value;
        if (!setting->min)
            continue;
        memcpy(&value, (const char *)settings + setting->offset, sizeof(value));
        assert(value >= setting->min && value <= setting->max);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(close) int fd = memfd_create("config", MFD_CLOEXEC);
    struct settings settings;
    struct error error = {""};
    char path[32];

    if (write(fd, data, size) != (ssize_t)size)
        abort();
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (settings_load(COMMAND_AGENT, 3, (char *[]){"agent", "--config", path}, &settings, &error))
        assert(error.text[0] && !strchr(error.text, '\n'));
    else
        check_ranges(&settings);
    settings_done(&settings);
    return 0;
}
