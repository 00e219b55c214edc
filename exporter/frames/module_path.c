#include "exporter/frames/module_path.h"

#include <string.h>

#include "exporter/base/text.h"

static const char *after_last(const char *path, const char *marker)
{
    const char *after = NULL;

    while ((path = strstr(path, marker)))
        after = path += strlen(marker);
    return after;
}

const char *module_path(const char *path, bool *ret_in_library)
{
    const char *package =
        after_last(path, "/site-packages/") ?: after_last(path, "/dist-packages/");
    const char *version = after_last(path, "/lib/python3.") ?: after_last(path, "/lib64/python3.");
    const char *standard = version ? strchr(version, '/') : NULL, *file = strrchr(path, '/');

    /* Code with no file is a library's, unless it was typed or sent to a worker. */
    *ret_in_library =
        package || standard ||
        (path[0] == '<' && strcmp(path, "<stdin>") != 0 && strcmp(path, "<string>") != 0 &&
         strcmp(path, "<dynamic-code>") != 0 && !text_starts_with(path, "<ipython"));
    return package ?: standard ? standard + 1 : file ? file + 1 : path;
}
