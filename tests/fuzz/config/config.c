/* Any config file either gives settings within their ranges and rules that work, or an error. */
#include <assert.h>
#include <string.h>
#include <sys/mman.h>

#include "exporter/config/load.h"
#include "exporter/config/table.h"
#include "mapping/label_keys.h"
#include "mapping/pod.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_ranges(const struct settings *settings)
{
    for (const struct setting *setting = settings_table; setting->variable; setting++) {
        uint64_t value;
        if (!setting->min)
            continue;
        memcpy(&value, (const char *)settings + setting->offset, sizeof(value));
        bool unset = !setting->initial && value == 0;
        assert(unset || (value >= setting->min && value <= setting->max));
    }
}

static void check_rules(const struct settings *settings)
{
    const struct pod_rules rules = {settings->platforms, settings->labels, settings->namespaces,
                                    NULL};
    json_auto_t *object = json_pack("{s{ss ss s{ss ss}}}", "metadata", "uid", "u", "namespace",
                                    "ml", "labels", "run", "r-1", "tier", "gold");
    struct pod_identity pod;

    assert(pod_from_json(object, &rules, &pod) == 0);
    assert(label_value_is_valid(pod.workload_class));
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
    if (settings_load(COMMAND_AGENT, 3, (char *[]){"agent", "--config", path}, &settings, &error)) {
        assert(error.text[0] && !strchr(error.text, '\n'));
    } else {
        check_ranges(&settings);
        check_rules(&settings);
    }
    settings_done(&settings);
    return 0;
}
