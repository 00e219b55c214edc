#include "exporter/config/load.h"

#include <string.h>

#include "exporter/base/nearest.h"
#include "exporter/base/text.h"
#include "exporter/config/file.h"
#include "exporter/config/table.h"

enum { FLAG_SIZE = 64, HELP_COLUMN = 27 };

struct given_flag {
    const struct setting *setting;
    const char *value;
};

/* Not getopt: its abbreviations would break scripts whenever a flag is added. */
struct command_line {
    enum command_id command;
    const char *name;
    char **next, **end;
    struct given_flag *flags;
    size_t flag_count;
};

static int unknown_flag(const struct command_line *line, const char *flag, struct error *error)
{
    struct nearest nearest = {.typed = flag + strspn(flag, "-")};

    for (const struct setting *setting = settings_table; setting->variable; setting++)
        if (takes_flag(line->command, setting))
            nearest_offer(&nearest, setting->flag);
    nearest_offer(&nearest, "help");
    if (nearest.best)
        return error_set(error, -EINVAL, "%s has no flag %s; did you mean --%s?", line->name, flag,
                         nearest.best);
    return error_set(error, -EINVAL, "%s has no flag %s; see 'runprobe %s --help'", line->name,
                     flag, line->name);
}

static int read_flag(struct command_line *line, const char *argument, struct error *error)
{
    size_t length = strcspn(argument, "=");
    const char *value = argument[length] ? argument + length + 1 : NULL;
    char flag[FLAG_SIZE];

    text_clean(flag, sizeof(flag), argument, length);
    const struct setting *setting =
        text_starts_with(flag, "--") ? setting_of_flag(line->command, flag + 2) : NULL;
    if (!setting)
        return unknown_flag(line, flag, error);
    if (!value && setting->type == SETTING_BOOL)
        value = "true";
    if (!value && line->next < line->end && !text_starts_with(*line->next, "--"))
        value = *line->next++;
    if (!value || !value[0])
        return error_set(error, -EINVAL, "%s needs a value: %s", flag,
                         setting->placeholder ? setting->placeholder : "true or false");
    line->flags[line->flag_count++] = (struct given_flag){setting, value};
    return 0;
}

static int read_command_line(struct command_line *line, struct settings *settings,
                             struct error *error)
{
    bool flags_ended = false;
    int result = 0;

    while (result == 0 && line->next < line->end) {
        char *argument = *line->next++;
        if (flags_ended || argument[0] != '-' || !argument[1]) {
            settings->operands[settings->operand_count++] = argument;
            flags_ended |= line->command == COMMAND_EXEC;
        } else if (strcmp(argument, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            result = 1;
        } else {
            result = read_flag(line, argument, error);
        }
    }
    return result;
}

static int check_operands(const struct command_line *line, const struct settings *settings,
                          struct error *error)
{
    int count = settings->operand_count, most = line->command == COMMAND_REPORT ||
                                                line->command == COMMAND_SEND ||
                                                line->command == COMMAND_PUBLISH;

    if (line->command == COMMAND_EXEC && count == 0)
        return error_set(error, -EINVAL, "exec needs a command: runprobe exec -- python train.py");
    if (line->command == COMMAND_EXEC && !settings->operands[0][0])
        return error_set(error, -EINVAL, "exec needs a command, and its name is empty");
    if (count < most && line->command != COMMAND_REPORT)
        return error_set(error, -EINVAL, "%s needs a run's id or URL; 'runprobe runs' lists ids",
                         line->name);
    if (line->command != COMMAND_EXEC && count > most)
        return error_set(error, -EINVAL, "unexpected argument '%.64s'; see 'runprobe %s --help'",
                         settings->operands[most], line->name);
    return 0;
}

static int apply_defaults(struct settings *settings, struct error *error)
{
    int result = 0;

    for (int signal = 0; signal < SIGNAL_COUNT; signal++)
        settings->signal_enabled[signal] = true;
    for (const struct setting *setting = settings_table; setting->variable; setting++)
        if (result == 0 && setting->initial)
            result = setting_apply(setting, setting->initial, settings, error);
    return result;
}

static int apply_named(const struct setting *setting, const char *prefix, const char *name,
                       const char *text, struct settings *settings, struct error *error)
{
    struct error problem;
    int result = setting_apply(setting, text, settings, &problem);

    if (result == -ENOMEM)
        return error_no_memory(error);
    return result < 0 ? error_set(error, result, "%s%s %s", prefix, name, problem.text) : 0;
}

static int apply_variable(const struct setting *setting, struct settings *settings,
                          struct error *error)
{
    const char *names[] = {setting->variable, setting->standard_variable};

    for (size_t i = 0; i < ARRAY_SIZE(names) && names[i]; i++) {
        const char *text = getenv(names[i]);
        if (text && !text[0] && setting->guards)
            return error_set(error, -EINVAL, "%s " SETTING_IS_EMPTY, names[i]);
        if (text && text[0])
            return apply_named(setting, "", names[i], text, settings, error);
    }
    return 0;
}

static int apply_flags(const struct command_line *line, const struct setting *setting,
                       struct settings *settings, struct error *error)
{
    int result = 0;

    for (size_t i = 0; result == 0 && i < line->flag_count; i++)
        if (line->flags[i].setting == setting)
            result =
                apply_named(setting, "--", setting->flag, line->flags[i].value, settings, error);
    return result;
}

static int apply_file(const struct command_line *line, struct settings *settings,
                      struct error *error)
{
    const struct setting *config = setting_of_flag(line->command, "config");
    int result =
        apply_variable(config, settings, error) ?: apply_flags(line, config, settings, error);

    return result == 0 && settings->config ? config_file_apply(settings->config, settings, error)
                                           : result;
}

struct sources {
    const char *store, *jaeger_url, *tempo_url;
};

static struct sources sources_of(const struct settings *settings)
{
    return (struct sources){settings->store, settings->jaeger_url, settings->tempo_url};
}

/* Where a reader's source was just set, those that were set `before` yield to it. */
static void drop_earlier_sources(const struct command_line *line, const struct sources *before,
                                 struct settings *settings)
{
    struct sources now = sources_of(settings);

    if (!setting_of_flag(line->command, "jaeger") || memcmp(before, &now, sizeof(now)) == 0)
        return;
    settings->store = now.store == before->store ? NULL : now.store;
    settings->jaeger_url = now.jaeger_url == before->jaeger_url ? NULL : now.jaeger_url;
    settings->tempo_url = now.tempo_url == before->tempo_url ? NULL : now.tempo_url;
}

static int apply_all_flags(const struct command_line *line, struct settings *settings,
                           struct error *error)
{
    int result = 0;

    for (const struct setting *row = settings_table; result == 0 && row->variable; row++)
        result = apply_flags(line, row, settings, error);
    return result;
}

static int apply_all(const struct command_line *line, struct settings *settings,
                     struct error *error)
{
    int result = apply_file(line, settings, error);
    struct sources before = sources_of(settings);

    for (const struct setting *row = settings_table; result == 0 && row->variable; row++)
        result = apply_variable(row, settings, error);
    drop_earlier_sources(line, &before, settings);
    before = sources_of(settings);
    result = result ?: apply_all_flags(line, settings, error);
    drop_earlier_sources(line, &before, settings);

    if (line->command == COMMAND_SERVE)
        settings->listen = settings->serve_listen;
    if (line->command == COMMAND_BALANCE)
        settings->listen = settings->balance_listen;
    if (!settings->jaeger_ui_url)
        settings->jaeger_ui_url = settings->jaeger_url;
    return result;
}

static int check_balance(const struct settings *settings, struct error *error)
{
    if (!settings->protect_cgroup != !settings->yield_cgroup)
        return error_set(error, -EINVAL, "--protect and --yield go together");
    if (settings->protect_cgroup && settings->balance)
        return error_set(error, -EINVAL,
                         "give --protect and --yield, or a balance section in --config, not both");
    if (!settings->protect_cgroup && !settings->balance && !settings->restore && !settings->guard)
        return error_set(error, -EINVAL,
                         "balance needs --protect DIR and --yield DIR, or a --config FILE with a "
                         "balance section");
    return 0;
}

static int check_combination(const struct command_line *line, const struct settings *settings,
                             struct error *error)
{
    enum command_id command = line->command;
    int sources = !!settings->store + !!settings->jaeger_url + !!settings->tempo_url;

    if (setting_of_flag(command, "jaeger") && sources > 1)
        return error_set(error, -EINVAL, "%s reads one source: choose --store, --jaeger or --tempo",
                         line->name);
    if (setting_of_flag(command, "cert-file") && !settings->cert_file != !settings->key_file)
        return error_set(error, -EINVAL, "--cert-file and --key-file go together");
    if (setting_of_flag(command, "format") && command != COMMAND_REPORT &&
        settings->format > FORMAT_JSON)
        return error_set(error, -EINVAL,
                         "%s writes text or json; only report writes html, pprof and folded",
                         line->name);
    if (command == COMMAND_PUBLISH && !settings->polyaxon_url)
        return error_set(error, -EINVAL, "publish needs --polyaxon URL");
    return command == COMMAND_BALANCE ? check_balance(settings, error) : 0;
}

static int load(enum command_id command, int argc, char **argv, typeof(apply_all) *apply,
                struct settings *settings, struct error *error)
{
    struct command_line line = {command, argv[0], .next = argv + 1, .end = argv + argc};

    *settings = (struct settings){.arguments = argv, .argument_count = argc};
    settings->operands = arena_alloc(&settings->arena, argc * sizeof(*settings->operands));
    line.flags = arena_alloc(&settings->arena, argc * sizeof(*line.flags));
    if (settings->arena.failed)
        return error_no_memory(error);
    int result = apply_defaults(settings, error);
    if (result == 0)
        result = read_command_line(&line, settings, error);
    if (result == 0)
        result = apply(&line, settings, error);
    if (result == 0)
        result = check_operands(&line, settings, error);
    if (result == 0)
        result = check_combination(&line, settings, error);
    /* The message quotes what the user typed. */
    if (result < 0 && error)
        TEXT_COPY(error->text, error->text);
    return result;
}

int settings_load(enum command_id command, int argc, char **argv, struct settings *settings,
                  struct error *error)
{
    int result = load(command, argc, argv, apply_all, settings, error);

    settings->signal_enabled[SIGNAL_WALL] &= settings->signal_enabled[SIGNAL_OFFCPU]; /* its hook */
    return result;
}

int settings_load_flags(enum command_id command, int argc, char **argv, struct settings *settings,
                        struct error *error)
{
    return load(command, argc, argv, apply_all_flags, settings, error);
}

void settings_done(struct settings *settings)
{
    arena_done(&settings->arena);
    *settings = (struct settings){0};
}

void settings_print_flags(enum command_id command, FILE *out)
{
    for (const struct setting *setting = settings_table; setting->variable; setting++) {
        char usage[FLAG_SIZE];
        if (!takes_flag(command, setting))
            continue;
        snprintf(usage, sizeof(usage), "--%s %s", setting->flag,
                 setting->placeholder ? setting->placeholder : "");
        fprintf(out, "  %-*s %s", HELP_COLUMN, usage, setting->help);
        if (setting->initial && setting->type != SETTING_BOOL)
            fprintf(out, " (default %s)", setting->initial);
        fputc('\n', out);
    }
    fprintf(out, "  %-*s %s\n", HELP_COLUMN, "--help", "show this help");
}
