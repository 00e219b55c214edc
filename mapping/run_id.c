#include "mapping/run_id.h"

#include <ctype.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/random.h>

#include "exporter/base/text.h"
#include "exporter/net/http.h"

enum { UUID_BYTES = 16, DASHED_LENGTH = 36, MAX_TYPED = 2048 };

bool run_id_from_uuid(const char *text, char out[RUN_UUID_SIZE])
{
    char digits[RUN_UUID_SIZE];
    uint8_t bytes[UUID_BYTES];

    if (strlen(text) == DASHED_LENGTH && text[8] == '-' && text[13] == '-' && text[18] == '-' &&
        text[23] == '-') {
        snprintf(digits, sizeof(digits), "%.8s%.4s%.4s%.4s%.12s", text, text + 9, text + 14,
                 text + 19, text + 24);
        text = digits;
    }
    if (!hex_decode(bytes, sizeof(bytes), text))
        return false;
    hex_encode(out, bytes, sizeof(bytes));
    return true;
}

/* Looks for OWNER, PROJECT, "runs" and a uuid in a row. It cuts up `text`. */
static bool read_polyaxon_run(char *text, const char *separator, struct run_identity *run)
{
    const char *owner = NULL, *project = NULL, *word = "";
    char *rest;

    for (char *part = strtok_r(text, separator, &rest); part;
         part = strtok_r(NULL, separator, &rest)) {
        if (owner && owner[0] && strcmp(word, "runs") == 0 && run_id_from_uuid(part, run->id)) {
            TEXT_COPY(run->platform, "polyaxon");
            TEXT_COPY(run->owner, owner);
            TEXT_COPY(run->project, project);
            return true;
        }
        owner = project;
        project = word;
        word = part;
    }
    return false;
}

static bool is_url(const char *text)
{
    return strncasecmp(text, "http://", 7) == 0 || strncasecmp(text, "https://", 8) == 0;
}

static bool read_url(char *url, struct run_identity *run)
{
    url[strcspn(url, "?#")] = '\0';
    return read_polyaxon_run(strchrnul(strchr(url, '/') + 2, '/'), "/", run);
}

static bool read_instance(const char *text, struct run_identity *run)
{
    char copy[MAX_TYPED + 1];
    size_t dots = 0;

    for (const char *at = text; *at; at++)
        dots += *at == '.';
    TEXT_COPY(copy, text);
    return dots == 3 && read_polyaxon_run(copy, ".", run);
}

int run_id_parse(const char *text, struct run_identity *ret, struct error *error)
{
    struct run_identity run = {.index = -1};
    char typed[MAX_TYPED + 1];

    text += strspn(text, " \t\r\n");
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    if (length == 0)
        return error_set(error, -EINVAL, "the run id is empty");
    text_clean(typed, sizeof(typed), text, length);
    if (is_url(typed)) {
        /* The URL is not quoted, since it may hold a login. */
        if (!read_url(typed, &run))
            return error_set(error, -EINVAL,
                             "that URL names no run; a run's has /OWNER/PROJECT/runs/UUID in it");
    } else if (!run_id_from_uuid(typed, run.id) && !read_instance(typed, &run)) {
        if (length >= sizeof(run.id))
            return error_set(error, -EINVAL, "a run id is at most %zu bytes", sizeof(run.id) - 1);
        TEXT_COPY(run.id, typed);
    }
    *ret = run;
    return 0;
}

void run_id_to_trace(const char *id, uint8_t trace_id[TRACE_ID_BYTES])
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char uuid[RUN_UUID_SIZE];

    if (run_id_from_uuid(id, uuid)) {
        id = uuid;
        /* OTLP has no trace of all zeros. */
        if (uuid[strspn(uuid, "0")] && hex_decode(trace_id, TRACE_ID_BYTES, uuid))
            return;
    }
    SHA256((const uint8_t *)id, strlen(id), digest);
    memcpy(trace_id, digest, TRACE_ID_BYTES);
}

int run_id_generate(char id[RUN_UUID_SIZE])
{
    uint8_t bytes[UUID_BYTES];

    if (TEMP_FAILURE_RETRY(getrandom(bytes, sizeof(bytes), 0)) < 0)
        return -errno;
    bytes[6] = (bytes[6] & 0x0f) | 0x40; /* version 4 */
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    hex_encode(id, bytes, sizeof(bytes));
    return 0;
}

/* Browsers resolve a segment of dots even when it is escaped. */
static bool is_segment(const char *text)
{
    return text[strspn(text, ".")];
}

void run_url(char *out, size_t size, const char *base, const struct run_identity *run)
{
    char owner[3 * sizeof(run->owner)], project[3 * sizeof(run->project)], uuid[RUN_UUID_SIZE];

    out[0] = '\0';
    if (!base || !is_url(base) || strcmp(run->platform, "polyaxon") != 0 ||
        !run_id_from_uuid(run->id, uuid) || !is_segment(run->owner) || !is_segment(run->project))
        return;
    int base_length = strlen(base);
    while (base[base_length - 1] == '/')
        base_length--;
    url_escape(owner, run->owner);
    url_escape(project, run->project);
    int length =
        snprintf(out, size, "%.*s/ui/%s/%s/runs/%s/", base_length, base, owner, project, uuid);
    if (length < 0 || (size_t)length >= size)
        out[0] = '\0';
}
