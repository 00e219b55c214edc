/* The one description of each setting, which flags, variables, the file and --help all read. */
#pragma once

#include <limits.h>

#include "exporter/config/settings.h"

enum setting_type {
    SETTING_TEXT,
    SETTING_PATH,
    SETTING_ADDRESS,
    SETTING_URL,
    SETTING_DURATION,
    SETTING_SIZE,
    SETTING_COUNT,
    SETTING_MILLICORES,
    SETTING_BOOL,
    SETTING_FORMAT,
    SETTING_SIGNALS,
    SETTING_SECRET, /* checked where it is used, and never quoted */
    SETTING_MOMENT,
    SETTING_NAMES,
    SETTING_SYSCALLS,
    SETTING_RESOURCES,
    SETTING_HEADERS,
};

struct setting {
    const char *flag; /* without its dashes */
    const char *variable, *standard_variable;
    const char *key;   /* SECTION.NAME within a section */
    unsigned commands; /* that take the flag, one bit for each command_id */
    enum setting_type type;
    size_t offset; /* in struct settings */
    uint64_t min, max;
    const char *initial; /* the default, as a user would write it */
    const char *placeholder, *help;
    bool guards; /* unset, it lets more be read or recorded; so an empty value is an error */
};

#define SETTING_IS_EMPTY "is empty, which would restrict nothing; give it a value, or remove it"

enum { SETTINGS_MAX = 96 };

/* Ends with a row that has no variable. */
extern const struct setting settings_table[];

/* Checks `text` and stores it. The error reads on from the setting's name: "must be ...". */
int setting_apply(const struct setting *setting, const char *text, struct settings *settings,
                  struct error *error);

static inline bool takes_flag(enum command_id command, const struct setting *setting)
{
    return setting->commands & (1U << command);
}

/* The row of a command's flag, or NULL. */
const struct setting *setting_of_flag(enum command_id command, const char *name);

/* Parts of setting_apply(). */
/* Puts the caller's home in place of a leading ~ or $HOME, and refuses other shell syntax. */
int setting_expand_path(const char *text, char path[PATH_MAX], struct error *error);
int setting_parse_number(const struct setting *setting, const char *text, uint64_t *ret_value,
                         struct error *error);
int setting_parse_names(const char *text, struct arena *arena, const char *const **ret_names,
                        struct error *error);
/* Adds a header for each line, in place of any that has its name. */
int setting_add_headers(const char *text, struct arena *arena, const char *const **headers,
                        struct error *error);

/* The signal that has this name, or -EINVAL. */
int setting_find_signal(const char *name, struct error *error);
/* Sets the bit of the resource of that name. */
int setting_add_resource(const char *name, unsigned *resources, struct error *error);
