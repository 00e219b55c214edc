#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "exporter/base/cleanup.h"
#include "exporter/exec/command_name.h"

static char folder[] = "/tmp/runprobe-names-XXXXXX";
static const struct {
    const char *name, *text;
    mode_t mode;
} files[] = {
    {"train.py", "if __name__ == '__main__': pass\n", 0600},
    {"plain.py", "print()\n", 0600},
    {"config.py", "rate = 1\n", 0600},
    {"job", "true\n", 0600},
    {"binary", "", 0700},
};

static int make_files(void **state)
{
    (void)state;
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        FILE *out = fopen(files[i].name, "w");

        assert_true(out && fputs(files[i].text, out) >= 0 && fclose(out) == 0);
        assert_int_equal(chmod(files[i].name, files[i].mode), 0);
    }
    return 0;
}

static int remove_files(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        unlink(files[i].name);
    return rmdir(folder);
}

static void assert_name(const char *line, const char *name)
{
    AUTO(free) char *copy = strdup(line);
    char *words[16] = {0}, *rest = copy;

    for (size_t i = 0; rest; i++)
        words[i] = strsep(&rest, " ");
    assert_string_equal(command_name(words), name);
}

static void a_run_is_named_for_its_script_or_module(void **state)
{
    (void)state;
    assert_name("timeout 60 python3 -u -X dev plain.py --config config.py", "plain.py");
    assert_name("env A=b taskset -c 0 /usr/bin/python3.12 -Wignore ./plain.py", "plain.py");
    assert_name("python -m pkg.mod --token x config.py", "pkg.mod");
    assert_name("srun --exclusive python -umpkg.mod", "pkg.mod");
    assert_name("python -m torch.distributed.run --nnodes 2 train.py", "train.py");
    assert_name("torchrun --nproc-per-node 2 plain.py", "plain.py");
    assert_name("torchrun --standalone train.py", "train.py");
    assert_name("uv run plain.py", "plain.py");
    assert_name("accelerate launch --config_file config.py plain.py", "plain.py");
    assert_name("bash -eo pipefail job train.py", "job");
    assert_name("on-the-path.sh train.py", "on-the-path.sh");
    assert_name("timeout 60 ./binary x", "binary");
    assert_name("/bin/sleep 1", "sleep");
}

static void no_other_argument_becomes_the_name(void **state)
{
    (void)state;
    assert_name("timeout 60 python -c train.py train.py", "python");
    assert_name("python -uctrain.py", "python");
    assert_name("python -W train.py", "python");
    assert_name("python - train.py", "python");
    assert_name("python secret.py", "python");
    assert_name("python -m", "python");
    assert_name("python -m key=secret", "python");
    assert_name("bash -ec job", "bash");
    assert_name("bash -s job", "bash");
    assert_name("git commit -m secret", "git");
    assert_name("tool --key secret.py --config config.py --shell sh", "tool");
    assert_name("tool --helper ./binary --file=train.py KEY=train.py", "tool");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_is_named_for_its_script_or_module),
        cmocka_unit_test(no_other_argument_becomes_the_name),
    };

    return cmocka_run_group_tests(tests, make_files, remove_files);
}
