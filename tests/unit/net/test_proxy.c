#include "exporter/base/cleanup.h"
#include "exporter/net/proxy.h"
#include "tests/unit/base/harness.h"

#define PROXY "http://proxy:3128"

TEST(no_proxy_takes_names_addresses_and_networks)
{
    static const struct {
        const char *host, *list;
        bool direct;
    } cases[] = {
        {"a.svc", "", false},
        {"a.svc", "b,*", true},
        {"a.svc", " b ,\tA.SVC\r\n", true},
        {"a.svc.", ".svc", true},
        {"a.svc", "*.svc.", true},
        {"a.svc", "vc,.,,b.a.svc", false},
        {"10.1.2.3", "10.1.2.3", true},
        {"10.1.2.3", "10.0.0.0/15", true},
        {"10.1.2.3", "0.0.0.0/0", true},
        {"10.1.2.3", "10.0.0.0/16,2.3,10.1.2.3/33,10.1.2.3/,10.1.2.3/x,::/0", false},
        {"[fd00::5]", "fd00::5", true},
        {"[fd00::5]", "[FD00:0::5]", true},
        {"[fd00::5]", "fc00::/7", true},
        {"[fd00::5]", "[fd00::4]/127", true},
        {"[fd00::5]", "fd00::6/127,fc00::/8,fd00::50,0.0.0.0/0", false},
        {"[::1]", "", true},
        {"127.0.0.9", "", true},
    };

    clearenv();
    setenv("http_proxy", PROXY, 1);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        setenv("NO_PROXY", cases[i].list, 1);
        if (strcmp(proxy_choose(cases[i].host, false).url, cases[i].direct ? "" : PROXY) != 0)
            fail_msg("%s with NO_PROXY=%s", cases[i].host, cases[i].list);
    }
}

TEST(the_scheme_chooses_the_variable)
{
    clearenv();
    setenv("HTTPS_PROXY", " user:pass@fd00::1:3128\r\n", 1);
    assert_string_equal(proxy_choose("a", true).url, "http://user:pass@[fd00::1]:3128");
    assert_string_equal(proxy_choose("a", false).url, "");
    setenv("ALL_PROXY", "socks5://b", 1);
    setenv("https_proxy", PROXY, 1);
    assert_string_equal(proxy_choose("a", true).url, PROXY);
    assert_string_equal(proxy_choose("a", false).url, "socks5://b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_proxy_takes_names_addresses_and_networks),
        cmocka_unit_test(the_scheme_chooses_the_variable),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
