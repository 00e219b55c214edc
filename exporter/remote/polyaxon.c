#include "exporter/remote/polyaxon.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/base/random.h"
#include "exporter/base/text.h"

#define SEGMENT_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

enum { MAX_SEGMENT = 128, UUID_LENGTH = 32, PATH_SIZE = 512, MAX_REPLY_SIZE = 16 << 20 };

enum route { ROUTE_EDITION, ROUTE_RUN, ROUTE_LINEAGE, ROUTE_UPLOAD };

struct polyaxon {
    struct remote_server *server;
    FILE *dry_run;
    char run[2 * MAX_SEGMENT + 64]; /* OWNER/PROJECT/runs/UUID */
    char uuid[UUID_LENGTH + 1];
    json_t *run_settings;
    bool has_project, uploaded;
};

static int check_segment(const char *what, const char *name, struct error *error)
{
    size_t length = strspn(name, SEGMENT_CHARACTERS);
    char shown[64];

    if (length > 0 && length <= MAX_SEGMENT && !name[length] && name[0] != '.')
        return 0;
    TEXT_COPY(shown, name);
    return error_set(error, -EIO,
                     "'%s' cannot be a Polyaxon %s: a name has up to %d letters, digits, - and _, "
                     "with dots only after the first",
                     shown, what, MAX_SEGMENT);
}

static int check_target(const struct polyaxon_target *target, struct error *error)
{
    if (strspn(target->uuid, "0123456789abcdef") != UUID_LENGTH || target->uuid[UUID_LENGTH])
        return error_set(error, -EIO, "the run's id is not a uuid, so it is not a Polyaxon run");
    if (target->only_to_find && !target->project[0])
        return 0;
    if (!target->owner[0] || !target->project[0])
        return error_set(error, -EIO,
                         "the run's owner and project are not known; name it by its URL or as "
                         "OWNER.PROJECT.runs.UUID");
    return check_segment("owner", target->owner, error)
               ?: check_segment("project", target->project, error);
}

int polyaxon_new(const struct remote_access *access, const struct polyaxon_target *target,
                 struct polyaxon **ret_polyaxon, struct error *error)
{
    const struct remote_policy policy = {
        .token_scheme = "Token",
        .token_hint = "--polyaxon-token-file and POLYAXON_AUTH_TOKEN",
        .attempts = target->hurried ? 1 : 5,
        .timeout_s = target->hurried ? 5 : 60,
        .max_pause_s = 60,
        .max_reply_size = MAX_REPLY_SIZE,
    };
    AUTO(polyaxon_free) struct polyaxon *polyaxon = calloc(1, sizeof(*polyaxon));
    int result = polyaxon ? check_target(target, error) : error_no_memory(error);

    if (result == 0)
        result = remote_server_new(access, &policy, &polyaxon->server, error);
    if (result < 0)
        return result;
    polyaxon->has_project = target->project[0];
    /* Community Edition has one organization, which holds every run. */
    snprintf(polyaxon->run, sizeof(polyaxon->run), "%s/%s/runs/%s",
             polyaxon->has_project ? target->owner : "orgs",
             polyaxon->has_project ? target->project : "default", target->uuid);
    TEXT_COPY(polyaxon->uuid, target->uuid);
    polyaxon->dry_run = target->dry_run;
    *ret_polyaxon = TAKE(polyaxon);
    return 0;
}

void polyaxon_free(struct polyaxon *polyaxon)
{
    if (!polyaxon)
        return;
    remote_server_free(polyaxon->server);
    json_decref(polyaxon->run_settings);
    free(polyaxon);
}

/* NULL unless it is a string that is not empty. */
static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text && text[0] ? text : NULL;
}

const char *polyaxon_run_namespace(const struct polyaxon *polyaxon)
{
    return text_at(polyaxon->run_settings, "namespace");
}

/* Every path is made here. */
static int make_path(const struct polyaxon *polyaxon, enum route route, char path[PATH_SIZE],
                     struct error *error)
{
    const char *namespace = polyaxon_run_namespace(polyaxon) ?: "polyaxon";

    if (route == ROUTE_UPLOAD) {
        snprintf(path, PATH_SIZE, "/streams/v1/%s/%s/artifact", namespace, polyaxon->run);
        return check_segment("namespace", namespace, error);
    }
    snprintf(path, PATH_SIZE, "/api/v1/%s%s",
             route == ROUTE_EDITION ? "installation" : polyaxon->run,
             route == ROUTE_LINEAGE ? "/lineage/artifacts" : "");
    return 0;
}

/* `shown` stands for the body in a dry run. */
static int post(struct polyaxon *polyaxon, enum route route, const struct remote_body *body,
                const char *shown, struct error *error)
{
    AUTO_RESPONSE reply = {0};
    char path[PATH_SIZE];

    if (make_path(polyaxon, route, path, error) < 0)
        return -EIO;
    if (!polyaxon->dry_run)
        return remote_send(polyaxon->server, path, body, &reply, error);
    fprintf(polyaxon->dry_run, "POST %s%s\n%s\n", remote_server_url(polyaxon->server), path, shown);
    return 0;
}

static json_t *clean_text_at(const json_t *object, const char *key)
{
    char clean[256];

    TEXT_COPY(clean, text_at(object, key));
    return clean[0] ? json_string(clean) : json_null();
}

static json_t *facts_of(const json_t *run)
{
    const json_t *parent = json_object_get(run, "pipeline");
    json_t *pipeline =
        text_at(parent, "uuid")
            ? json_pack("{so so so}", "uuid", clean_text_at(parent, "uuid"), "name",
                        clean_text_at(parent, "name"), "kind", clean_text_at(parent, "kind"))
            : json_null();

    return json_pack("{so so}", "status", clean_text_at(run, "status"), "pipeline", pipeline);
}

/* `ret_json` is the reply's, whatever its status, or NULL if it is no JSON. */
static int get(struct polyaxon *polyaxon, enum route route, json_t **ret_json, struct error *error)
{
    AUTO_RESPONSE reply = {0};
    char path[PATH_SIZE];
    int result = make_path(polyaxon, route, path, error)
                     ?: remote_send(polyaxon->server, path, NULL, &reply, error);

    *ret_json =
        json_loadb(reply.body, reply.body_size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    return result;
}

static int get_run(struct polyaxon *polyaxon, json_t **ret_run, struct error *error)
{
    const char *url = remote_server_url(polyaxon->server);
    int result = get(polyaxon, ROUTE_RUN, ret_run, error);

    if (result == -ENOENT)
        return error_set(
            error, result, "%s has no run %s (HTTP 404); check the uuid%s", url,
            polyaxon->has_project ? polyaxon->run : polyaxon->uuid,
            polyaxon->has_project ? ", or if it moved to another project, name it by its URL" : "");
    if (result < 0)
        return result;
    if (strcmp(text_at(*ret_run, "uuid") ?: "", polyaxon->uuid) != 0)
        return error_set(error, -EBADMSG, "the reply from %s is not the run; check the URL", url);
    json_decref(polyaxon->run_settings);
    polyaxon->run_settings = json_incref(json_object_get(*ret_run, "settings"));
    return 0;
}

int polyaxon_read_run(struct polyaxon *polyaxon, json_t *report, struct error *error)
{
    json_auto_t *run = NULL;
    int result = get_run(polyaxon, &run, error);

    if (result < 0)
        return result;
    return json_object_set_new(report, "polyaxon", facts_of(run)) < 0 ? error_no_memory(error) : 0;
}

static bool is_community_edition(struct polyaxon *polyaxon)
{
    json_auto_t *installation = NULL;
    struct error ignored;
    int result = get(polyaxon, ROUTE_EDITION, &installation, &ignored);
    const char *edition = text_at(installation, "dist") ?: "";

    return result == 0 && (strcmp(edition, "ce") == 0 || strcmp(edition, "sandbox") == 0);
}

int polyaxon_find_run(struct polyaxon *polyaxon, struct error *error)
{
    json_auto_t *run = NULL;

    if (!polyaxon->has_project && !is_community_edition(polyaxon))
        return 0;
    int result = get_run(polyaxon, &run, error);
    /* A server that lacks the route answers 404 too, but not in JSON. */
    return result == -ENOENT && !polyaxon->has_project && !run ? 0 : result;
}

/* With no path, or with untar, the server would first delete a whole directory of the run's. */
static char *upload_options(const struct polyaxon *polyaxon)
{
    const json_t *store = json_object_get(polyaxon->run_settings, "artifacts_store");
    json_auto_t *options = json_pack("{ss sb sb ss*}", "path", POLYAXON_HTML_DIR, "untar", false,
                                     "overwrite", true, "connection", text_at(store, "name"));

    return json_dumps(options, JSON_ENSURE_ASCII);
}

int polyaxon_upload_html(struct polyaxon *polyaxon, const char *html, struct error *error)
{
    AUTO(free) char *options = upload_options(polyaxon);
    AUTO(free) char *form = NULL;
    char boundary[33], type[96], shown[512];

    snprintf(boundary, sizeof(boundary), "%016" PRIx64 "%016" PRIx64, random_id(), random_id());
    snprintf(type, sizeof(type), "Content-Type: multipart/form-data; boundary=%s", boundary);
    int size = !options
                   ? -1
                   : asprintf(&form,
                              "--%s\r\nContent-Disposition: form-data; name=\"json\"\r\n\r\n%s\r\n"
                              "--%s\r\nContent-Disposition: form-data; name=\"upload_file\"; "
                              "filename=\"" POLYAXON_HTML_NAME
                              "\"\r\nContent-Type: text/html\r\n\r\n%s\r\n--%s--\r\n",
                              boundary, options, boundary, html, boundary);
    if (size < 0) {
        form = NULL;
        return error_no_memory(error);
    }
    snprintf(shown, sizeof(shown), POLYAXON_HTML_NAME " (%zu bytes) with %s", strlen(html),
             options);
    int result =
        post(polyaxon, ROUTE_UPLOAD, &(struct remote_body){type, form, size}, shown, error);
    polyaxon->uploaded = result == 0;
    return result;
}

/* Without the parts that grow with the number of replicas. */
static json_t *diagnosis_of(const json_t *report, bool partial)
{
    static const char *const keys[] = {"schema",       "verdict", "findings", "coverage", "totals",
                                       "not_measured", "links",   "wall",     "steps"};
    json_t *diagnosis = json_pack("{sb}", "partial", partial);

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        json_object_set(diagnosis, keys[i], json_object_get(report, keys[i]));
    return diagnosis;
}

int polyaxon_attach(struct polyaxon *polyaxon, const json_t *report, bool partial,
                    struct error *error)
{
    /* The server keeps one artifact for each name, so publishing again replaces them. */
    json_t *page =
        !polyaxon->uploaded
            ? NULL
            : json_pack("{ss ss ss sb s{sb}}", "name", "runprobe-report", "kind", "html", "path",
                        POLYAXON_HTML_PATH, "is_input", false, "summary", "partial", partial);
    json_auto_t *request =
        json_pack("{s[{ss ss sb so} o*]}", "artifacts", "name", "runprobe-diagnosis", "kind",
                  "analysis", "is_input", false, "summary", diagnosis_of(report, partial), page);
    AUTO(free) char *text = json_dumps(request, JSON_INDENT(2) | JSON_REAL_PRECISION(15));

    if (!text)
        return error_no_memory(error);
    const struct remote_body body = {"Content-Type: application/json", text, strlen(text)};
    return post(polyaxon, ROUTE_LINEAGE, &body, text, error);
}
