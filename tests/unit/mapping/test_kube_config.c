#include "mapping/kube_config.h"
#include "tests/unit/base/scratch_files.h"

#define PEM "-----BEGIN X-----\n"
#define PEM_BASE64 "LS0tLS1CRUdJTiBYLS0tLS0K"
#define SERVER "server: 'https://k8s:6443/'"
#define TOKEN "token: hunter2"

static struct kube_config *config;
static struct error error;

static int load_path(const char *path)
{
    kube_config_free(TAKE(config));
    return kube_config_load(path, &config, &error);
}

static int load(const char *cluster, const char *user)
{
    char text[1024];

    snprintf(text, sizeof(text),
             "\xef\xbb\xbf"
             "current-context: b\r\n"
             "contexts: [{name: a, context: {}}, {name: b, context: {cluster: c, user: u}}]\r\n"
             "clusters: [{name: c, cluster: {%s}}]\r\n"
             "users: [{name: cloud, user: {exec: {}}}, {name: u, user: {%s}}]\r\n",
             cluster, user);
    return load_path(scratch_file("kubeconfig", text));
}

static void assert_header(const char *expected)
{
    AUTO(free) char *header = NULL;

    assert_int_equal(kube_config_authorization(config, &header, &error), 0);
    assert_string_equal(header ? header : "none", expected);
}

static void assert_refused(int result, const char *message)
{
    assert_true(result < 0 && result != -ENOENT);
    assert_contains(error.text, message);
    assert_null(strstr(error.text, "hunter2"));
}

static void embedded_and_relative_certificates_read_alike(void **state)
{
    (void)state;
    scratch_file("a.pem", PEM);
    assert_int_equal(load(SERVER ", certificate-authority: a.pem, insecure-skip-tls-verify: false",
                          "client-certificate-data: " PEM_BASE64
                          ", client-key-data: LS0tLS1CRUdJ\n  TiBYLS0tLS0K"),
                     0);
    assert_string_equal(config->server, "https://k8s:6443");
    assert_string_equal(config->ca, PEM);
    assert_string_equal(config->certificate, PEM);
    assert_string_equal(config->key, PEM);
    assert_header("none");
}

static void a_token_file_wins_and_is_read_each_time(void **state)
{
    (void)state;
    assert_int_equal(load(SERVER, TOKEN), 0);
    assert_header("Authorization: Bearer hunter2");
    scratch_file("token", "\ufefffirst\r\n");
    assert_int_equal(load(SERVER, TOKEN ", tokenFile: token"), 0);
    assert_header("Authorization: Bearer first");
    scratch_file("token", "second");
    assert_header("Authorization: Bearer second");
}

static void what_is_unsupported_is_named(void **state)
{
    (void)state;
    assert_refused(load(SERVER, "exec: {command: aws}"), "kubeconfig:4: 'exec' is not supported");
    assert_refused(load(SERVER, "auth-provider: {name: oidc}"), "'auth-provider' is not");
    assert_refused(load(SERVER, "username: a, password: hunter2"), "'username' is not");
    assert_refused(load(SERVER ", insecure-skip-tls-verify: true", TOKEN), ":3: 'insecure-skip");
    assert_refused(load("server: 'http://k8s'", TOKEN), "https://");
    assert_refused(load("server: 'https://'", TOKEN), "https://");
    assert_refused(load("server: 'https://a:hunter2@k8s'", TOKEN), "no login");
}

static void broken_files_say_why_and_keep_their_secrets(void **state)
{
    (void)state;
    assert_refused(load(SERVER, "tokn: hunter2"), ":4: unknown key 'tokn'; did you mean token?");
    assert_refused(
        load(SERVER ", certificate-authorty-data: aGk=", TOKEN),
        ":3: unknown key 'certificate-authorty-data'; did you mean certificate-authority-data?");
    assert_refused(load(SERVER, "extensions: []"), "no way to log in");
    assert_refused(load(SERVER, "token: \"hunter2\\nX-Other: 1\""), "one token");
    assert_refused(load(SERVER, "tokenFile: absent"), "cannot read the token in");
    assert_refused(load(SERVER, "client-key-data: " PEM_BASE64), "together");
    assert_refused(load(SERVER, "client-key-data: hunter2!"), "not base64");
    assert_refused(load(SERVER, "client-key: " PEM_BASE64 "hunter2"), "expected a path");
    assert_refused(load(SERVER ", certificate-authority-data: aGk=", TOKEN), "PEM");
    assert_refused(load(SERVER ", certificate-authority: absent", TOKEN), "/absent: No such file");
    assert_refused(load_path(scratch_file("kubeconfig", "")), "no 'current-context'");
    assert_refused(load_path(scratch_file("kubeconfig", "current-context: x")), "named 'x'");
    assert_refused(load_path("/no/such"), "cannot read /no/such");
    assert_refused(load_path("/no/such:/nor/this"), "a list of kubeconfigs");
}

static void in_a_pod_the_service_account_serves(void **state)
{
    (void)state;
    unsetenv("KUBERNETES_SERVICE_HOST");
    assert_int_equal(load_path(NULL), -ENOENT);
    setenv("KUBERNETES_SERVICE_HOST", "fd00::1", 1);
    setenv("KUBERNETES_SERVICE_PORT", "6443", 1);
    assert_refused(kube_config_in_cluster(scratch_directory(), &config, &error), "automount");
    scratch_file("ca.crt", PEM);
    scratch_file("token", "projected");
    assert_int_equal(kube_config_in_cluster(scratch_directory(), &config, &error), 0);
    assert_string_equal(config->server, "https://[fd00::1]:6443");
    assert_string_equal(config->ca, PEM);
    assert_header("Authorization: Bearer projected");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(embedded_and_relative_certificates_read_alike),
        cmocka_unit_test(a_token_file_wins_and_is_read_each_time),
        cmocka_unit_test(what_is_unsupported_is_named),
        cmocka_unit_test(broken_files_say_why_and_keep_their_secrets),
        cmocka_unit_test(in_a_pod_the_service_account_serves),
    };

    return cmocka_run_group_tests(tests, scratch_setup, scratch_teardown);
}
