#include <errno.h>
#include <inttypes.h>

#include "exporter/base/clock.h"
#include "exporter/render/profile_files.h"
#include "exporter/report/profile.h"

static bool has_same_frames(const struct profile_sample *a, const struct profile_sample *b)
{
    for (size_t i = 0; a->depth == b->depth && i < a->depth; i++)
        if (profile_frame_compare(&a->frames[i], &b->frames[i]) != 0)
            return false;
    return a->depth == b->depth;
}

static void write_frames(const struct profile_sample *sample, FILE *out)
{
    for (size_t i = 0; i < sample->depth; i++) {
        const struct profile_text name = profile_frame_text(&sample->frames[i]);

        for (const char *at = name.text; *at; at++)
            fputc(*at == ';' ? '?' : *at, out);
        fputc(i + 1 < sample->depth ? ';' : ' ', out);
    }
}

int report_write_folded(const json_t *report, FILE *out)
{
    AUTO_PROFILE profile = {0};
    int result = profile_make(report, &profile);
    uint64_t ns = 0;

    if (result < 0)
        return result;
    for (size_t i = 0; i < profile.count; i++) {
        const struct profile_sample *sample = &profile.samples[i];

        ns += sample->ns;
        if (ns < NS_PER_US || (i + 1 < profile.count && has_same_frames(sample, sample + 1)))
            continue;
        write_frames(sample, out);
        fprintf(out, "%" PRIu64 "\n", (uint64_t)(ns / NS_PER_US));
        ns %= NS_PER_US;
    }
    return fflush(out) != 0 || ferror(out) ? -EIO : 0;
}
