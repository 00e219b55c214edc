/* Checks and stores one value of each type, wherever it came from. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#include "exporter/base/address.h"
#include "exporter/base/nearest.h"
#include "exporter/base/text.h"
#include "exporter/base/units.h"
#include "exporter/base/yaml_file.h"
#include "exporter/config/table.h"
#include "exporter/model/syscall_names.h"

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

enum { MAX_HOST_LENGTH = 253 };

struct number_kind {
    int (*parse)(const char *text, uint64_t *ret_value);
    void (*format)(char *out, uint64_t value);
    const char *name;
};

static void format_count(char *out, uint64_t count)
{
    snprintf(out, UNITS_TEXT_SIZE, "%" PRIu64, count);
}

/* As Kubernetes writes CPU: 2, 0.25 or 250m. */
static int parse_millicores(const char *text, uint64_t *ret_millicores)
{
    char *end;
    double number = strtod(text, &end);

    if (end == text || end != text + strspn(text, "0123456789.") || (*end && strcmp(end, "m") != 0))
        return -EINVAL;
    *ret_millicores = (uint64_t)fmin(round(*end ? number : 1000 * number), UINT32_MAX);
    return 0;
}

static void format_millicores(char *out, uint64_t millicores)
{
    snprintf(out, UNITS_TEXT_SIZE, "%g", (double)millicores / 1000);
}

static const struct number_kind number_kinds[] = {
    [SETTING_DURATION] = {units_parse_duration, units_format_duration,
                          "a duration with its unit, such as 500ms, 10s or 5m"},
    [SETTING_SIZE] = {units_parse_size, units_format_size, "a size, such as 512MiB or 2GiB"},
    [SETTING_COUNT] = {units_parse_count, format_count, "a whole number"},
    [SETTING_MILLICORES] = {parse_millicores, format_millicores, "cores, such as 0.25 or 250m"},
};

static int refuse(const char *wanted, const char *text, struct error *error)
{
    return error_set(error, -EINVAL, "must be %s, not '%.64s'", wanted, text);
}

int setting_parse_number(const struct setting *setting, const char *text, uint64_t *ret_value,
                         struct error *error)
{
    const struct number_kind *kind = &number_kinds[setting->type];
    char min[UNITS_TEXT_SIZE], max[UNITS_TEXT_SIZE];
    uint64_t value = 0;
    int result = kind->parse(text, &value);

    if (result == -EINVAL)
        return refuse(kind->name, text, error);
    if (result == 0 && value >= setting->min && value <= setting->max) {
        *ret_value = value;
        return 0;
    }
    kind->format(min, setting->min);
    kind->format(max, setting->max);
    return error_set(error, -EINVAL, "must be from %s to %s, not '%.64s'", min, max, text);
}

static bool is_host(const char *text, size_t length)
{
    char inner[INET6_ADDRSTRLEN];
    struct in6_addr address;

    if (length < 2 || text[0] != '[' || text[length - 1] != ']')
        return length > 0 && length <= MAX_HOST_LENGTH && strspn(text, HOST_CHARACTERS) == length;
    return snprintf(inner, sizeof(inner), "%.*s", (int)length - 2, text + 1) < (int)sizeof(inner) &&
           inet_pton(AF_INET6, inner, &address) == 1;
}

static bool is_address(const char *text)
{
    const char *colon = strrchr(text, ':');
    uint64_t port;

    return colon && (colon == text || is_host(text, colon - text)) &&
           units_parse_count(colon + 1, &port) == 0 && port <= UINT16_MAX;
}

/* Links are stored and shown, so a password must not get into them. */
static bool is_base_url(const char *text)
{
    if (!text_starts_with(text, "http://") && !text_starts_with(text, "https://"))
        return false;
    const char *rest = strchr(text, '/') + 2;
    return rest[0] && rest[0] != '/' && !rest[strspn(rest, HOST_CHARACTERS ":/[]%~")];
}

static int check_string(const struct setting *setting, const char *text, struct error *error)
{
    size_t max_length = setting->max ? setting->max : PATH_MAX - 1;
    char clean[PATH_MAX];

    if (strlen(text) > max_length)
        return error_set(error, -EINVAL, "must be at most %zu bytes long", max_length);
    TEXT_COPY(clean, text);
    if (setting->type == SETTING_TEXT && strcmp(clean, text) != 0)
        return refuse("one line of UTF-8 text", clean, error);
    if (setting->type == SETTING_ADDRESS && !is_address(text))
        return refuse("HOST:PORT, such as 0.0.0.0:9464 or [::1]:9464", text, error);
    if (setting->type == SETTING_URL && !is_base_url(text))
        return error_set(error, -EINVAL, "must be an http or https URL with no login and no query");
    return 0;
}

static int apply_string(const struct setting *setting, const char *text, struct arena *arena,
                        const char **field, struct error *error)
{
    int result = setting->type == SETTING_SECRET ? 0 : check_string(setting, text, error);
    size_t size = strlen(text) + 1;

    if (result < 0)
        return result;
    /* Not arena_text(): a path keeps its bytes. */
    char *copy = arena_alloc(arena, size);
    if (!copy)
        return error_no_memory(error);
    *field = memcpy(copy, text, size);
    return 0;
}

static int apply_format(const char *text, enum output_format *field, struct error *error)
{
    static const char *const names[] = {[FORMAT_TEXT] = "text",
                                        [FORMAT_JSON] = "json",
                                        [FORMAT_HTML] = "html",
                                        [FORMAT_PPROF] = "pprof",
                                        [FORMAT_FOLDED] = "folded"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcasecmp(text, names[i]) == 0) {
            *field = i;
            return 0;
        }
    }
    return refuse("text or json, or for a report html, pprof or folded", text, error);
}

int setting_find_signal(const char *name, struct error *error)
{
    struct nearest nearest = {.typed = name};
    char names[128];
    int used = 0;

    for (int signal = 0; signal < SIGNAL_COUNT; signal++) {
        if (strcasecmp(name, signal_name(signal)) == 0)
            return signal;
        nearest_offer(&nearest, signal_name(signal));
        used += snprintf(names + used, sizeof(names) - used, "%s%s", used ? ", " : "",
                         signal_name(signal));
    }
    if (nearest.best)
        return error_set(error, -EINVAL, "has no signal '%.64s'; did you mean %s?", name,
                         nearest.best);
    return error_set(error, -EINVAL, "has no signal '%.64s'; the signals are %s", name, names);
}

static int disable_signals(const char *list, bool *enabled, struct error *error)
{
    AUTO(free) char *copy = strdup(list);
    char *rest;

    if (!copy)
        return error_no_memory(error);
    for (char *name = strtok_r(copy, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
        int signal = setting_find_signal(name, error);
        if (signal < 0)
            return signal;
        enabled[signal] = false;
    }
    return 0;
}

static int check_syscall(const char *name, struct error *error)
{
    struct nearest nearest = {.typed = name};

    if (text_starts_with(name, "exit") && syscall_number(name) >= 0)
        return error_set(error, -EINVAL, "cannot count %s, which never returns", name);
    if (syscall_number(name) >= 0)
        return 0;
    for (int number = 0; number < syscall_numbers(); number++)
        if (syscall_name(number))
            nearest_offer(&nearest, syscall_name(number));
    return error_set(error, -EINVAL, "has no system call '%.64s' on this architecture%s%s%s", name,
                     nearest.best ? "; did you mean " : "", nearest.best ?: "",
                     nearest.best ? "?" : "");
}

/* One that is named twice counts once. */
static int choose_syscalls(const char *text, struct arena *arena, const char *const **ret_names,
                           struct error *error)
{
    const char **chosen = arena_alloc(arena, (MAX_CHOSEN_SYSCALLS + 1) * sizeof(*chosen));
    const char *const *names = NULL;
    int result = chosen ? setting_parse_names(text, arena, &names, error) : error_no_memory(error);

    for (; result == 0 && names && *names; names++) {
        size_t at = 0;

        while (chosen[at] && strcmp(chosen[at], *names) != 0)
            at++;
        if (at == MAX_CHOSEN_SYSCALLS)
            return error_set(error, -EINVAL, "takes at most %d calls", MAX_CHOSEN_SYSCALLS);
        chosen[at] = *names;
        result = check_syscall(*names, error);
    }
    *ret_names = chosen;
    return result;
}

int setting_add_resource(const char *name, unsigned *resources, struct error *error)
{
    for (int resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (strcasecmp(name, resource_name(resource)) == 0) {
            *resources |= 1U << resource;
            return 0;
        }
    }
    return refuse("cpu, io, memory or network", name, error);
}

static int choose_resources(const char *text, struct arena *arena, unsigned *resources,
                            struct error *error)
{
    const char *const *names = NULL;
    int result = setting_parse_names(text, arena, &names, error);

    for (*resources = 0; result == 0 && names && *names; names++)
        result = setting_add_resource(*names, resources, error);
    return result;
}

int setting_apply(const struct setting *setting, const char *text, struct settings *settings,
                  struct error *error)
{
    void *field = (char *)settings + setting->offset;

    switch (setting->type) {
    case SETTING_DURATION:
    case SETTING_SIZE:
    case SETTING_COUNT:
    case SETTING_MILLICORES:
        return setting_parse_number(setting, text, field, error);
    case SETTING_BOOL:
        return yaml_parse_bool(text, field) ? 0 : refuse("true or false", text, error);
    case SETTING_FORMAT:
        return apply_format(text, field, error);
    case SETTING_SIGNALS:
        return disable_signals(text, field, error);
    case SETTING_MOMENT:
        return moment_parse(text, field, error);
    case SETTING_NAMES:
        return setting_parse_names(text, &settings->arena, field, error);
    case SETTING_SYSCALLS:
        return choose_syscalls(text, &settings->arena, field, error);
    case SETTING_RESOURCES:
        return choose_resources(text, &settings->arena, field, error);
    case SETTING_HEADERS:
        return setting_add_headers(text, &settings->arena, field, error);
    case SETTING_PATH: {
        char path[PATH_MAX];
        return setting_expand_path(text, path, error)
                   ?: apply_string(setting, path, &settings->arena, field, error);
    }
    case SETTING_ADDRESS:
    case SETTING_URL: {
        char address[PATH_MAX + 2];
        address_add_brackets(address, sizeof(address), text);
        return apply_string(setting, address, &settings->arena, field, error);
    }
    default:
        return apply_string(setting, text, &settings->arena, field, error);
    }
}
