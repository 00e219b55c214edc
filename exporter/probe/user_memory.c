#include "exporter/probe/user_memory.h"

#include <string.h>
#include <sys/utsname.h>

#include "exporter/base/cleanup.h"

#define VERSION(major, minor, patch) ((major)*1000000L + (minor)*1000L + (patch))

/* 0 if `text` does not begin with one. */
static long version_at(const char *text)
{
    unsigned major = 0, minor = 0, patch = 0;

    return text && sscanf(text, "%3u.%3u.%3u", &major, &minor, &patch) >= 2
               ? VERSION(major, minor, patch)
               : 0;
}

bool user_memory_is_safe(const char *release, const char *version, const char *signature)
{
    /* Debian's and Ubuntu's releases say x.y.0 for every x.y. */
    const char *debian = strstr(version, "Debian ");
    long stated = version_at(release), real = version_at(debian ? debian + strlen("Debian ") : NULL)
                                                  ?: version_at(strrchr(signature, ' '));

    real = real / 1000 == stated / 1000 ? real : stated;
    return real && (real < VERSION(5, 19, 0) || real > VERSION(6, 3, 9) ||
                    (real > VERSION(6, 1, 35) && real < VERSION(6, 2, 0)));
}

const char *user_memory_why_not(void)
{
    AUTO(fclose) FILE *file = fopen("/proc/version_signature", "re");
    struct utsname system = {0};
    char signature[128];

    uname(&system);
    if (!file || !fgets(signature, sizeof(signature), file))
        signature[0] = '\0';
    return user_memory_is_safe(system.release, system.version, signature)
               ? NULL
               : "reading them can freeze this kernel; use Linux 6.1.36, 6.3.10 or later";
}
