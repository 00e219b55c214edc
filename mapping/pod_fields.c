#include "mapping/pod_fields.h"

#include <limits.h>
#include <string.h>
#include <time.h>

#include "exporter/base/clock.h"
#include "exporter/base/units.h"

const json_t *field_at(const json_t *object, const char *const *keys)
{
    for (; *keys; keys++)
        object = json_object_get(object, *keys);
    return object;
}

const char *field_text(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

uint64_t field_time_ns(const json_t *value)
{
    struct tm parts = {0};
    const char *rest = strptime(field_text(value), "%Y-%m-%dT%H:%M:%S", &parts);

    if (!rest)
        return 0;
    /* Kubernetes keeps whole seconds of these times. */
    if (*rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    rest = strptime(rest, "%z", &parts);
    long offset = parts.tm_gmtoff;
    time_t seconds = timegm(&parts) - offset;
    return rest && !*rest && seconds > 0 && (uint64_t)seconds < INT64_MAX / NS_PER_S
               ? seconds * NS_PER_S
               : 0;
}

const json_t *field_find(const json_t *array, const char *key, const char *text)
{
    const json_t *item;
    size_t i;

    json_array_foreach (array, i, item)
        if (strcmp(FIELD_TEXT(item, key), text) == 0)
            return item;
    return NULL;
}

int field_number(const char *text)
{
    uint64_t number;

    return units_parse_count(text, &number) == 0 && number <= INT_MAX ? (int)number : -1;
}

const char *pod_tag(const json_t *pod, const char *key)
{
    if (!key)
        return "";
    const char *label = FIELD_TEXT(pod, "metadata", "labels", key);
    return label[0] ? label : FIELD_TEXT(pod, "metadata", "annotations", key);
}

const char *pod_variable(const json_t *pod, const char *name)
{
    const json_t *containers = FIELD(pod, "spec", "containers"), *container;
    size_t i;

    json_array_foreach (containers, i, container) {
        const char *value = FIELD_TEXT(field_find(FIELD(container, "env"), "name", name), "value");
        if (value[0])
            return value;
    }
    return "";
}
