#include "mapping/kube_config_file.h"

#include <openssl/evp.h>
#include <string.h>

#include "exporter/base/file.h"
#include "exporter/base/nearest.h"
#include "exporter/base/text.h"
#include "exporter/base/yaml_file.h"

#define USE_A_TOKEN "use a token, a tokenFile or a client certificate"

struct refusal {
    const char *key, *advice;
};

/* Ignoring any of these would connect in another way than the file asks for. */
static const struct refusal cluster_refusals[] = {
    {"insecure-skip-tls-verify", "give the server's certificate-authority"},
    {"tls-server-name", "put a name from the server's certificate in its URL"},
    {"proxy-url", "set HTTPS_PROXY"},
    {0},
};
static const struct refusal user_refusals[] = {
    {"exec", USE_A_TOKEN},
    {"auth-provider", USE_A_TOKEN},
    {"username", USE_A_TOKEN},
    {"as", "log in as that user"},
    {0},
};

/* The keys that are read. */
static const char *const top_keys[] = {"current-context", "contexts", "clusters", "users", NULL};
static const char *const context_keys[] = {"cluster", "user", NULL};
static const char *const cluster_keys[] = {"server", "certificate-authority",
                                           "certificate-authority-data", NULL};
static const char *const user_keys[] = {
    "token",           "tokenFile", "client-certificate", "client-certificate-data", "client-key",
    "client-key-data", NULL};

struct reader {
    struct yaml_file *file;
    struct error *error;
};

#define fail_at(reader, node, ...)                                                                 \
    yaml_file_error((reader)->file, node, (reader)->error, __VA_ARGS__)

DEFINE_AUTO(EVP_ENCODE_CTX *, EVP_ENCODE_CTX_free)

static const char *text_of(const struct reader *reader, const yaml_node_t *mapping, const char *key)
{
    return yaml_node_text(yaml_file_get(reader->file, mapping, key));
}

/* Other programs keep keys of their own here, so only one that is near a missing key is a typo. */
static int check_spelling(const struct reader *reader, const yaml_node_t *mapping,
                          const char *const *keys)
{
    struct yaml_entry entry;

    for (size_t i = 0; yaml_file_entry(reader->file, mapping, i, &entry); i++) {
        struct nearest nearest = {.typed = entry.key};
        const char *const *key = keys;

        for (; *key && strcmp(*key, entry.key) != 0; key++)
            nearest_offer(&nearest, *key);
        if (!*key && nearest.best && !yaml_file_get(reader->file, mapping, nearest.best))
            return fail_at(reader, entry.key_node, "unknown key '%.32s'; did you mean %s?",
                           entry.key, nearest.best);
    }
    return 0;
}

/* Finds the item of the list `<kind>s` that `parent` names under `key`, and gives its `<kind>`. */
static int follow(const struct reader *reader, const yaml_node_t *parent, const char *key,
                  const char *kind, const yaml_node_t **ret_node)
{
    const char *name = text_of(reader, parent, key);
    const yaml_node_t *item, *found = NULL;
    char list_key[sizeof("clusters")];

    if (!name)
        return fail_at(reader, parent, "no '%s' is set", key);
    snprintf(list_key, sizeof(list_key), "%ss", kind);
    const yaml_node_t *list = yaml_file_get(reader->file, yaml_file_root(reader->file), list_key);
    for (size_t i = 0; (item = yaml_file_item(reader->file, list, i)); i++) {
        const char *item_name = text_of(reader, item, "name");
        if (!item_name || strcmp(item_name, name) != 0)
            continue;
        if (found)
            return fail_at(reader, item, "a second %s is named '%.64s'", kind, name);
        found = item;
    }
    if (!found)
        return fail_at(reader, yaml_file_get(reader->file, parent, key), "no %s is named '%.64s'",
                       kind, name);
    *ret_node = yaml_file_get(reader->file, found, kind);
    return *ret_node ? 0 : fail_at(reader, found, "'%.64s' has no '%s'", name, kind);
}

static int check_refusals(const struct reader *reader, const yaml_node_t *mapping,
                          const struct refusal *refusals)
{
    for (; refusals->key; refusals++) {
        const yaml_node_t *node = yaml_file_get(reader->file, mapping, refusals->key);
        const char *text = yaml_node_text(node);
        bool on = !yaml_node_is_unset(node);

        if (text)
            yaml_parse_bool(text, &on);
        if (on)
            return fail_at(reader, node, "'%s' is not supported; %s", refusals->key,
                           refusals->advice);
    }
    return 0;
}

static int decode_base64(const char *text, char **ret_text)
{
    AUTO(EVP_ENCODE_CTX_free) EVP_ENCODE_CTX *context = EVP_ENCODE_CTX_new();
    AUTO(free) uint8_t *bytes = calloc(strlen(text) + 1, 1);
    int size = 0, last = 0;

    if (!context || !bytes)
        return -ENOMEM;
    EVP_DecodeInit(context);
    if (EVP_DecodeUpdate(context, bytes, &size, (const uint8_t *)text, strlen(text)) < 0 ||
        EVP_DecodeFinal(context, bytes + size, &last) < 0)
        return -EINVAL;
    *ret_text = (char *)TAKE(bytes);
    return 0;
}

static int read_pem_file(const struct reader *reader, const yaml_node_t *node, char **ret_pem)
{
    AUTO(free) char *path = yaml_file_resolve(reader->file, yaml_node_text(node));
    int result = path ? file_read(path, KUBE_MAX_PEM_SIZE, ret_pem, NULL) : -ENOMEM;

    if (result == -ENOMEM)
        return error_no_memory(reader->error);
    /* A key that was pasted in place of its path must not reach the log. */
    if (result < 0 && (strstr(path, "-----BEGIN") || strstr(path, "LS0tLS1")))
        return fail_at(reader, node, "expected a path; put base64 text under the -data key");
    return result < 0 ? fail_at(reader, node, "cannot read %s: %s", path, strerror(-result)) : 0;
}

/* From `<key>-data`, or else from the file that `<key>` names. */
static int read_pem(const struct reader *reader, const yaml_node_t *mapping, const char *key,
                    char **ret_pem)
{
    char data_key[sizeof("certificate-authority-data")];

    snprintf(data_key, sizeof(data_key), "%s-data", key);
    const yaml_node_t *data = yaml_file_get(reader->file, mapping, data_key);
    bool embedded = !yaml_node_is_unset(data);
    const yaml_node_t *node = embedded ? data : yaml_file_get(reader->file, mapping, key);
    const char *text = yaml_node_text(node);

    if (yaml_node_is_unset(node))
        return 0;
    if (!text)
        return fail_at(reader, node, "'%s' must be a single value", embedded ? data_key : key);
    int result = embedded ? decode_base64(text, ret_pem) : read_pem_file(reader, node, ret_pem);
    if (result < 0 && embedded)
        return fail_at(reader, node, "'%s' is not base64", data_key);
    if (result == 0 && !strstr(*ret_pem, "-----BEGIN "))
        return fail_at(reader, node, "'%s' does not hold PEM text", embedded ? data_key : key);
    return result;
}

static int read_cluster(const struct reader *reader, const yaml_node_t *cluster,
                        struct kube_config *config)
{
    const yaml_node_t *node = yaml_file_get(reader->file, cluster, "server");
    const char *server = yaml_node_text(node);

    if (!server || !text_starts_with(server, "https://") || strchr("/:", server[8]) ||
        strpbrk(server, "@?# \t\r\n"))
        return fail_at(reader, node ? node : cluster,
                       "'server' must be an https:// URL with no login and no query");
    size_t length = strlen(server);
    while (server[length - 1] == '/')
        length--;
    config->server = strndup(server, length);
    if (!config->server)
        return error_no_memory(reader->error);
    int result = check_refusals(reader, cluster, cluster_refusals);
    return result < 0 ? result : read_pem(reader, cluster, "certificate-authority", &config->ca);
}

static int read_user(const struct reader *reader, const yaml_node_t *user,
                     struct kube_config *config)
{
    const char *token = text_of(reader, user, "token"), *path = text_of(reader, user, "tokenFile");
    int result = check_refusals(reader, user, user_refusals);

    if (result == 0)
        result = read_pem(reader, user, "client-certificate", &config->certificate);
    if (result == 0)
        result = read_pem(reader, user, "client-key", &config->key);
    if (result < 0)
        return result;
    if (!config->certificate != !config->key)
        return fail_at(reader, user, "client-certificate and client-key must be given together");
    config->token = token ? strdup(token) : NULL;
    config->token_file = path ? yaml_file_resolve(reader->file, path) : NULL;
    if ((token && !config->token) || (path && !config->token_file))
        return error_no_memory(reader->error);
    if (!token && !path && !config->key)
        return fail_at(reader, user, "this user has no way to log in; " USE_A_TOKEN);
    return 0;
}

int kube_config_file_read(const char *path, struct kube_config *config, struct error *error)
{
    AUTO(yaml_file_free) struct yaml_file *file = NULL;
    const yaml_node_t *context = NULL, *cluster = NULL, *user = NULL;
    int result = yaml_file_load(path, &file, error);
    struct reader reader = {file, error};

    if (result < 0)
        return result;
    const yaml_node_t *root = yaml_file_root(file);
    return check_spelling(&reader, root, top_keys)
        ?: follow(&reader, root, "current-context", "context", &context)
        ?: check_spelling(&reader, context, context_keys)
        ?: follow(&reader, context, "cluster", "cluster", &cluster)
        ?: check_spelling(&reader, cluster, cluster_keys)
        ?: read_cluster(&reader, cluster, config)
        ?: follow(&reader, context, "user", "user", &user)
        ?: check_spelling(&reader, user, user_keys)
        ?: read_user(&reader, user, config);
}
