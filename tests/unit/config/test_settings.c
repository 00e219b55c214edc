#include "exporter/balance/classes.h"
#include "exporter/base/clock.h"
#include "exporter/base/file.h"
#include "exporter/config/load.h"
#include "exporter/config/table.h"
#include "tests/unit/base/scratch_files.h"

static struct settings settings;
static struct error error;

static int load_arguments(enum command_id command, char **argv)
{
    int argc = 0;

    while (argv[argc])
        argc++;
    settings_done(&settings);
    return settings_load(command, argc, argv, &settings, &error);
}

#define AGENT(...) load_arguments(COMMAND_AGENT, (char *[]){"agent", __VA_ARGS__, NULL})
#define EXEC(...) load_arguments(COMMAND_EXEC, (char *[]){"exec", __VA_ARGS__, NULL})
#define REPORT(...) load_arguments(COMMAND_REPORT, (char *[]){"report", __VA_ARGS__, NULL})
#define RUNS(...) load_arguments(COMMAND_RUNS, (char *[]){"runs", __VA_ARGS__, NULL})
#define SERVE(...) load_arguments(COMMAND_SERVE, (char *[]){"serve", __VA_ARGS__, NULL})
#define PUBLISH(...) load_arguments(COMMAND_PUBLISH, (char *[]){"publish", __VA_ARGS__, NULL})
#define BALANCE(...) load_arguments(COMMAND_BALANCE, (char *[]){"balance", __VA_ARGS__, NULL})
#define CONFIG(text) "--config", scratch_file("config.yaml", text)

static void assert_usage(int result, const char *message)
{
    assert_int_equal(result, -EINVAL);
    assert_contains(error.text, message);
}

static void assert_bad_file(const char *text, const char *message)
{
    assert_int_equal(AGENT(CONFIG(text)), -EBADMSG);
    assert_contains(error.text, message);
}

static void defaults(void **state)
{
    (void)state;
    clearenv();
    assert_int_equal(AGENT(CONFIG("")), 0);
    assert_int_equal(settings.window_ns, 60 * NS_PER_S);
    assert_int_equal(settings.store_max_bytes, 0);
    assert_string_equal(settings.listen, "127.0.0.1:9464");
    assert_int_equal(settings.slow_dns_ns, 20 * NS_PER_MS);
    assert_int_equal(settings.slow_offcpu_ns, 10 * NS_PER_MS);
    assert_int_equal(settings.slow_block_ns, 10 * NS_PER_MS);
    assert_int_equal(settings.stuck_ns, 30 * NS_PER_S);
    assert_int_equal(settings.max_series, 5000);
    assert_int_equal(settings.max_threads, 20480);
    assert_int_equal(settings.max_cgroups, 2048);
    assert_int_equal(settings.trace_head_ns, 300 * NS_PER_S);
    assert_int_equal(settings.digest_events, 8);
    assert_null(settings.store);
    assert_null(settings.cgroup_root);
    assert_false(settings.user_stacks || settings.name_foreign_neighbors || settings.verbose);
    for (int signal = 0; signal < SIGNAL_COUNT; signal++)
        assert_true(settings.signal_enabled[signal]);
}

static void a_flag_beats_the_environment_which_beats_the_file(void **state)
{
    (void)state;
    setenv("RUNPROBE_CONFIG", scratch_file("config.yaml", "window: 1s\nuser_stacks: yes"), 1);
    setenv("RUNPROBE_WINDOW", "", 1);
    assert_int_equal(AGENT(NULL), 0);
    assert_int_equal(settings.window_ns, NS_PER_S);
    assert_true(settings.user_stacks);
    setenv("RUNPROBE_WINDOW", "2s", 1);
    assert_int_equal(AGENT(NULL), 0);
    assert_int_equal(settings.window_ns, 2 * NS_PER_S);
    assert_int_equal(AGENT("--window=3s", "--user-stacks=false"), 0);
    assert_int_equal(settings.window_ns, 3 * NS_PER_S);
    assert_false(settings.user_stacks);
    setenv("RUNPROBE_LIMITS_THREADS", "15", 1);
    assert_usage(AGENT(NULL), "RUNPROBE_LIMITS_THREADS must be from 16 to 1048576, not '15'");
    clearenv();
}

static void standard_variables_yield_to_our_own(void **state)
{
    (void)state;
    setenv("NODE_NAME", "a", 1);
    setenv("RUNPROBE_NODE_NAME", "b", 1);
    setenv("KUBECONFIG", "/k", 1);
    assert_int_equal(AGENT(NULL), 0);
    assert_string_equal(settings.node_name, "b");
    assert_string_equal(settings.kubeconfig, "/k");
    clearenv();
}

static void disabled_signals_add_up(void **state)
{
    (void)state;
    assert_int_equal(AGENT(CONFIG("signals: {dns: false, tcp: true}"), "--disable", "tcp,block"),
                     0);
    assert_false(settings.signal_enabled[SIGNAL_DNS]);
    assert_false(settings.signal_enabled[SIGNAL_TCP]);
    assert_false(settings.signal_enabled[SIGNAL_BLOCK]);
    assert_true(settings.signal_enabled[SIGNAL_OFFCPU]);
    assert_usage(AGENT("--disable", "off-cpu"), "did you mean offcpu?");
    assert_usage(AGENT("--disable", "network"), "the signals are dns, tcp, offcpu");
}

static void exec_leaves_the_command_its_flags(void **state)
{
    (void)state;
    assert_int_equal(EXEC("--window", "1s", "python", "--window", "--help", "--"), 0);
    assert_int_equal(settings.operand_count, 4);
    assert_string_equal(settings.operands[2], "--help");
    assert_null(settings.operands[4]);
    assert_int_equal(EXEC("--", "--odd"), 0);
    assert_string_equal(settings.operands[0], "--odd");
    assert_int_equal(EXEC("--help"), 1);
    assert_usage(EXEC("--"), "exec needs a command");
}

static void report_takes_one_run_anywhere(void **state)
{
    (void)state;
    assert_int_equal(REPORT("abc", "--format", "json", "--store", "caf\xe9"), 0);
    assert_string_equal(settings.operands[0], "abc");
    assert_int_equal(settings.format, FORMAT_JSON);
    assert_string_equal(settings.store, "caf\xe9");
    assert_int_equal(REPORT("--verbose"), 0);
    assert_usage(REPORT("a", "b"), "unexpected argument 'b'");
}

static void the_highest_source_is_the_only_one(void **state)
{
    (void)state;
    setenv("RUNPROBE_CONFIG", scratch_file("config.yaml", "store: /spans"), 1);
    setenv("RUNPROBE_JAEGER_URL", "http://jaeger", 1);
    assert_int_equal(RUNS(NULL), 0);
    assert_null(settings.store);
    assert_string_equal(settings.jaeger_ui_url, "http://jaeger");
    assert_int_equal(RUNS("--tempo", "http://tempo"), 0);
    assert_true(settings.tempo_url && !settings.jaeger_url && !settings.jaeger_ui_url);
    assert_int_equal(RUNS("--store", "/spans"), 0);
    assert_true(settings.store && !settings.jaeger_url);
    assert_usage(RUNS("--store", "/spans", "--jaeger", "http://jaeger"), "one source");
    assert_int_equal(AGENT(NULL), 0);
    assert_string_equal(settings.store, "/spans");
    clearenv();
}

static void times_are_absolute_or_into_the_run(void **state)
{
    (void)state;
    char *bad[] = {"10",
                   "2026-01-31",
                   "25:00",
                   "2026-02-30T14:00:00Z",
                   "1969-01-01T00:00:00Z",
                   "9999-01-01T00:00:00Z"};

    assert_int_equal(REPORT("a", "--from", "2026-01-31T15:30:00.25+01:30", "--to", "1m30s"), 0);
    assert_int_equal(settings.from.ns, 1769868000 * NS_PER_S + 250 * NS_PER_MS);
    assert_int_equal(settings.to.ns, 90 * NS_PER_S);
    assert_true(settings.from.base == MOMENT_EPOCH && settings.to.base == MOMENT_RUN_START);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_usage(REPORT("a", "--from", bad[i]), "--from must be a time");
}

static void lists_of_namespaces_and_headers(void **state)
{
    (void)state;
    assert_int_equal(
        RUNS("--namespace", "a, b", "--header", "A: 1", "--header", "AB: 2", "--header", "a: 3"),
        0);
    assert_string_equal(settings.namespaces[1], "b");
    assert_null(settings.namespaces[2]);
    assert_string_equal(settings.headers[0], "a: 3");
    assert_string_equal(settings.headers[1], "AB: 2");
    assert_null(settings.headers[2]);
    assert_usage(RUNS("--namespace", "a,"), "names with commas between");
    assert_usage(RUNS("--header", "A: secret\r"), "--header must be 'Name: value'");
    assert_null(strstr(error.text, "secret"));
    assert_usage(RUNS("--header", "A=1"), "'Name: value'");
}

static void each_reader_has_its_own_rules(void **state)
{
    (void)state;
    assert_int_equal(SERVE(CONFIG("listen: 0.0.0.0:1")), 0);
    assert_string_equal(settings.listen, "127.0.0.1:9465");
    assert_int_equal(SERVE("--listen", "[::1]:2"), 0);
    assert_string_equal(settings.listen, "[::1]:2");
    assert_int_equal(REPORT("a", "--format", "html"), 0);
    assert_usage(RUNS("--format", "html"), "only report writes html");
    assert_usage(RUNS("--cert-file", "a"), "go together");
    assert_usage(PUBLISH("a"), "publish needs --polyaxon URL");
    assert_usage(PUBLISH("--polyaxon", "http://plx"), "publish needs a run");
}

static void wrong_flags_get_one_clean_line(void **state)
{
    (void)state;
    assert_usage(AGENT("--widnow", "1s"), "agent has no flag --widnow; did you mean --window?");
    assert_usage(AGENT("-store=x"), "did you mean --store?");
    assert_usage(AGENT("--node", "x"), "did you mean --node-name?");
    assert_usage(AGENT("--run-id", "x"), "see 'runprobe agent --help'");
    assert_usage(AGENT("--store", "--verbose"), "--store needs a value: DIR");
    assert_usage(AGENT("--window"), "--window needs a value");
    assert_usage(AGENT("--window", "60"), "--window must be a duration with its unit");
    assert_usage(AGENT("--window", "99ms"), "from 100ms to 1h");
    assert_usage(AGENT("--window", "1\n\033[m"), "not '1??[m'");
    assert_usage(AGENT("--cluster-name", "a\nb"), "one line of UTF-8");
    assert_usage(REPORT("a", "--format", "xml"), "text or json");
    assert_usage(AGENT("--polyaxon", "https://me:secret@plx"), "no login");
    assert_null(strstr(error.text, "secret"));
    assert_int_equal(AGENT("--polyaxon", "https://plx.example:8443/base/"), 0);
}

static void listen_addresses(void **state)
{
    (void)state;
    char *good[] = {"0.0.0.0:80", "[::1]:65535", "localhost:0", ":9464"};
    char *bad[] = {"9464", ":", "::1", "[x]:80", "a:65536", "a:", "http://a:80"};

    for (size_t i = 0; i < ARRAY_SIZE(good); i++)
        assert_int_equal(AGENT("--listen", good[i]), 0);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_usage(AGENT("--listen", bad[i]), "HOST:PORT");
    assert_int_equal(SERVE("--listen", "fd00::5:9464", "--tempo", "http://fd00::1:2:3200/a:1"), 0);
    assert_string_equal(settings.listen, "[fd00::5]:9464");
    assert_string_equal(settings.tempo_url, "http://[fd00::1:2]:3200/a:1");
}

static void the_file_reads_as_people_save_it(void **state)
{
    (void)state;
    char store[PATH_MAX];

    assert_int_equal(AGENT(CONFIG("\xef\xbb\xbf# ours\r\nstore: spans\r\nnode_name:\r\nlimits:\r\n"
                                  "  series: \"50\" # few\r\nevents.stuck: '1m'\r\nsignals:\r\n")),
                     0);
    snprintf(store, sizeof(store), "%s/spans", scratch_directory());
    assert_string_equal(settings.store, store);
    assert_null(settings.node_name);
    assert_int_equal(settings.max_series, 50);
    assert_int_equal(settings.stuck_ns, 60 * NS_PER_S);
}

static void faults_in_the_file_name_their_line(void **state)
{
    (void)state;
    assert_bad_file("\nwindwo: 1s", "config.yaml:2: unknown key 'windwo'; did you mean window?");
    assert_bad_file("node-name: a", "did you mean node_name?");
    assert_bad_file("limit:\n  series: 1", ":1: unknown key 'limit'; did you mean limits?");
    assert_bad_file("limits:\n  thread: 20",
                    ":2: unknown key 'limits.thread'; did you mean limits.threads?");
    assert_bad_file("events:\nslow_dns: 1s", "did you mean events.slow_dns?");
    assert_bad_file("limits:\n  series: 20 series", ":2: limits.series must be a whole number");
    assert_bad_file("limits: {series: 1}\nlimits.series: 2", ":2: 'limits.series' is already set");
    assert_bad_file("limits: 5", "such as 'series: 5000'");
    assert_bad_file("window: [1s]", "a single value");
    assert_bad_file("window=1s", "expected lines such as");
    assert_bad_file("signals: [dns]", "such as 'dns: false'");
    assert_bad_file("signals: {dns: maybe}", "signals.dns must be true or false");
    assert_bad_file("signals: {dsn: no}", "did you mean dns?");
    assert_int_equal(AGENT("--config", "/no/such.yaml"), -ENOENT);
    assert_contains(error.text, "cannot read /no/such.yaml");
}

static void a_home_is_expanded_and_other_shell_syntax_refused(void **state)
{
    (void)state;
    const char *files[] = {"store: ~/x", "store: $HOME/x", "store: ${HOME}/x"};

    setenv("HOME", "/home/ada", 1);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        assert_int_equal(AGENT(CONFIG(files[i])), 0);
        assert_string_equal(settings.store, "/home/ada/x");
    }
    assert_int_equal(AGENT("--store=~/x", "--kubeconfig", "a~/c$"), 0);
    assert_string_equal(settings.store, "/home/ada/x");
    assert_string_equal(settings.kubeconfig, "a~/c$");
    assert_usage(AGENT("--store=~bob/x"), "--store has '~bob', but only");
    assert_usage(AGENT("--store=$HOMEDIR/x"), "has '$HOMEDIR'");
    assert_bad_file("store: /scratch/${USER}/x", ":1: store has '${USER}'");
    clearenv();
}

static void an_empty_restriction_is_refused(void **state)
{
    (void)state;
    const char *files[] = {"namespaces: []",          "namespaces: ''",  "namespaces:",
                           "serve: {token_file: ''}", "cgroup_root: ''", "collect.dns_names:"};
    const char *variables[] = {"RUNPROBE_NAMESPACES", "RUNPROBE_SERVE_TOKEN_FILE"};

    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        assert_bad_file(files[i], "is empty, which would restrict nothing");
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        setenv(variables[i], "", 1);
        assert_usage(SERVE(NULL), variables[i]);
        clearenv();
    }
    assert_usage(SERVE("--token-file="), "needs a value");
    assert_usage(SERVE("--namespace", " "), "names with commas");
}

static void help_lists_only_the_flags_of_its_command(void **state)
{
    (void)state;
    char text[4096] = "";
    FILE *out = fmemopen(text, sizeof(text), "w");

    settings_print_flags(COMMAND_EXEC, out);
    fclose(out);
    assert_contains(text, "--run-id ID");
    assert_contains(text, "(default 60s)");
    assert_null(strstr(text, "--listen"));
}

static void the_manual_has_a_row_for_every_setting(void **state)
{
    (void)state;
    AUTO(free) char *page = NULL;

    assert_int_equal(file_read("docs/configuration.md", 1 << 20, &page, NULL), 0);
    for (const struct setting *setting = settings_table; setting->variable; setting++) {
        const char *facts[] = {setting->flag, setting->key, setting->initial,
                               setting->standard_variable};
        char cell[64];

        snprintf(cell, sizeof(cell), "| `%s`", setting->variable);
        assert_contains(page, cell);
        const char *row = (char *)memrchr(page, '\n', strstr(page, cell) - page) + 1;
        AUTO(free) char *line = strndup(row, strcspn(row, "\n"));
        for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
            assert_contains(line, facts[i] ? facts[i] : "");
    }
}

static void balance_takes_two_cgroups_or_a_policy(void **state)
{
    (void)state;
    char *floors[] = {"0.25", "250m", ".25"}, *bad_floors[] = {"0", "5m", "-1", "1e3", "nan", "1c"};

    clearenv();
    assert_usage(BALANCE(NULL), "balance needs --protect DIR and --yield DIR");
    assert_usage(BALANCE("--protect", "/a"), "go together");
    assert_usage(
        BALANCE(
            "--protect", "/a", "--yield", "/b",
            CONFIG("balance: {protect: [{name: a, cgroup: /a}], yield: [{name: b, cgroup: /b}]}")),
        "not both");
    assert_int_equal(BALANCE("--restore", CONFIG("listen: 0.0.0.0:1")), 0);
    assert_string_equal(settings.listen, "127.0.0.1:9466");
    assert_false(settings.apply);
    for (size_t i = 0; i < ARRAY_SIZE(floors); i++) {
        assert_int_equal(BALANCE("--restore", "--floor", floors[i]), 0);
        assert_int_equal(settings.floor_millicores, 250);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad_floors); i++)
        assert_usage(BALANCE("--restore", "--floor", bad_floors[i]), "--floor must be");
}

static void a_policy_is_read_with_its_defaults(void **state)
{
    (void)state;
    assert_int_equal(
        BALANCE(
            CONFIG("balance:\n"
                   "  protected_namespaces: [serving]\n"
                   "  protect: [{name: web, labels: {tier: web}, target: 3ms}]\n"
                   "  yield:\n"
                   "  - {name: low, labels: {team: a, tier: low}, max_priority: -5, gpu: yes}\n")),
        0);
    const struct balance_policy *policy = settings.balance;
    const struct balance_class *web = &policy->classes[0], *low = &policy->classes[1];
    assert_int_equal(policy->hold_ns, 30 * NS_PER_S);
    assert_int_equal(web->target_ns, 3 * NS_PER_MS);
    assert_string_equal(policy->label_keys[0], "tier");
    assert_string_equal(low->labels[0], "low");
    assert_string_equal(low->labels[1], "a");
    assert_null(web->labels[1]);
    assert_true(low->max_priority == -5 && low->gpu && !low->distributed);
    assert_int_equal(low->floor_millicores, 100);
}

static void a_wrong_policy_is_refused_by_every_command(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"name: a, labels: {x: y}", "name: b, cgroup: /b", "protected_namespaces"},
        {"name: a, cgroup: /a", "name: b", "b selects nothing"},
        {"name: a, cgroup: /a", "name: b, labels: {}", "labels must hold"},
        {"name: a, cgroup: /a", "name: b, max_priority: 0, labels: ", "labels needs a value"},
        {"name: a, cgroup: /a", "name: b, lables: {x: y}", "did you mean labels?"},
        {"name: a, cgroup: /a", "name: b, labels: {x y: z}", "not a valid label"},
        {"name: a, cgroup: /a", "name: b, namespaces: ['*']", "no wildcard"},
        {"name: a, cgroup: /a", "name: b, run_kinds: job", "must be a list"},
        {"name: a, cgroup: /a", "name: b, min_priority: 2, max_priority: 1", "is above"},
        {"name: a, cgroup: /a", "name: b, max_priority: 4294967296", "a whole number"},
        {"name: a, cgroup: /a", "name: b, cgroup: /b, floor: 0", "floor must be from 0.01"},
        {"name: a, cgroup: /a", "name: b, cgroup: /b, target: 1ms", "has no key 'target'"},
        {"name: a, cgroup: /a", "name: b, cgroup: /b, gpu: true", "not both"},
        {"name: a, cgroup: /a", "name: a, cgroup: /b", "two classes are named a"},
        {"name: a, cgroup: /a/", "name: b, cgroup: /a/b", "a and b overlap"},
        {"name: a, cgroup: a", "name: b, cgroup: /b", "an absolute path"},
        {"name: a, cgroup: /a, target: 5", "name: b, cgroup: /b", "with its unit"},
        {"cgroup: /a", "name: b, cgroup: /b", "needs a name"},
    };
    char text[256];

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        snprintf(text, sizeof(text), "balance: {protect: [{%s}], yield: [{%s}]}", cases[i][0],
                 cases[i][1]);
        assert_bad_file(text, cases[i][2]);
    }
    assert_bad_file("balance: {protect: [{name: a, cgroup: /a}]}", "balance.yield must list");
    assert_bad_file("balance: {protected_namespaces: [a], protect: [{name: a, namespaces: [b]}]}",
                    "the namespace b is not in protected_namespaces");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults),
        cmocka_unit_test(a_flag_beats_the_environment_which_beats_the_file),
        cmocka_unit_test(standard_variables_yield_to_our_own),
        cmocka_unit_test(disabled_signals_add_up),
        cmocka_unit_test(exec_leaves_the_command_its_flags),
        cmocka_unit_test(report_takes_one_run_anywhere),
        cmocka_unit_test(the_highest_source_is_the_only_one),
        cmocka_unit_test(times_are_absolute_or_into_the_run),
        cmocka_unit_test(lists_of_namespaces_and_headers),
        cmocka_unit_test(each_reader_has_its_own_rules),
        cmocka_unit_test(wrong_flags_get_one_clean_line),
        cmocka_unit_test(listen_addresses),
        cmocka_unit_test(balance_takes_two_cgroups_or_a_policy),
        cmocka_unit_test(a_policy_is_read_with_its_defaults),
        cmocka_unit_test(a_wrong_policy_is_refused_by_every_command),
        cmocka_unit_test(the_file_reads_as_people_save_it),
        cmocka_unit_test(faults_in_the_file_name_their_line),
        cmocka_unit_test(a_home_is_expanded_and_other_shell_syntax_refused),
        cmocka_unit_test(an_empty_restriction_is_refused),
        cmocka_unit_test(help_lists_only_the_flags_of_its_command),
        cmocka_unit_test(the_manual_has_a_row_for_every_setting),
    };

    return cmocka_run_group_tests(tests, scratch_setup, scratch_teardown);
}
