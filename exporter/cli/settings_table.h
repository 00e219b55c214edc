/* The one description of each setting, which flags, variables, the file and --help all read. */
#pragma once

#include "exporter/cli/settings.h"

enum setting_type {
    SETTING_TEXT,
    SETTING_PATH,
    SETTING_ADDRESS,
    SETTING_URL,
    SETTING_DURATION,
    SETTING_SIZE,
    SETTING_COUNT,
    SETTING_BOOL,
    SETTING_FORMAT,
    SETTING_SIGNALS,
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
};

enum { SETTINGS_MAX = 64 };

/* Ends with a row that has no variable. */
extern const struct setting settings_table[];

/* Checks `text` and stores it. The error reads on from the setting's name: "must be ...". */
int setting_apply(const struct setting *setting, const char *text, struct settings *settings,
                  struct error *error);

/* The signal that has this name, or -EINVAL. */
int setting_find_signal(const char *name, struct error *error);
