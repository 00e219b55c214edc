#include "exporter/probe/user_memory.h"

#include "exporter/base/cleanup.h"
#include "tests/unit/base/harness.h"

TEST(each_distributions_spelling_is_judged_by_the_real_version)
{
    static const struct {
        bool is_safe;
        const char *release, *version, *signature;
    } kernels[] = {
        {false, "6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", ""},
        {true, "6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.38-2 (2023-07-27)", ""},
        {true, "6.1.0-0.deb11.13-amd64", "#1 SMP Debian 6.1.55-1~bpo11+1 (2023-10-08)", ""},
        {false, "6.1.0-1036-oem", "#36-Ubuntu SMP", "Ubuntu 6.1.0-1036.36-oem 6.1.35\n"},
        {true, "6.1.0-1036-oem", "#36-Ubuntu SMP", "Ubuntu 6.1.0-1036.36-oem 6.1.74\n"},
        {false, "6.1.0-1036-oem", "#36-Ubuntu SMP", ""},
        {false, "5.19.0-50-generic", "#50-Ubuntu SMP", "Ubuntu 5.19.0-50.50-generic 5.19.17\n"},
        {false, "6.2.0-39-generic", "#40-Ubuntu SMP", "Ubuntu 6.2.0-39.40-generic 6.2.16\n"},
        {true, "5.15.0-91-generic", "#101-Ubuntu SMP", "Ubuntu 5.15.0-91.101-generic 5.15.131\n"},
        {true, "6.8.0-45-generic", "#45-Ubuntu SMP", "Ubuntu 6.8.0-45.45-generic 6.8.12\n"},
        {false, "6.1.34-59.116.amzn2023.x86_64", "#1 SMP PREEMPT_DYNAMIC", ""},
        {true, "6.1.36-64.117.amzn2023.x86_64", "#1 SMP PREEMPT_DYNAMIC", ""},
        {true, "6.1.100+", "#1 SMP PREEMPT_DYNAMIC", ""},
        {false, "6.3.9-arch1-1", "#1 SMP PREEMPT_DYNAMIC", ""},
        {true, "6.3.10-200.fc38.x86_64", "#1 SMP PREEMPT_DYNAMIC", ""},
        {false, "6.3-rc2", "#1 SMP", ""},
        {true, "6.12.38+deb13-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.12.38-1 (2025-07-16)", ""},
        {false, "6.2.16-3-pve", "#1 SMP built on Debian 12.4.0", ""},
        {false, "", "", ""},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(kernels); i++)
        if (user_memory_is_safe(kernels[i].release, kernels[i].version, kernels[i].signature) !=
            kernels[i].is_safe)
            fail_msg("%s, %s", kernels[i].release, kernels[i].signature);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_distributions_spelling_is_judged_by_the_real_version),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
