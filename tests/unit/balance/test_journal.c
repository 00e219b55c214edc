/* Faults that a real cgroup cannot be made to show, on plain files. tests/kernel has the rest. */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "exporter/balance/actuator.h"
#include "exporter/base/file.h"
#include "tests/unit/base/harness.h"

static struct knobs knobs = {"tree", .journal.dir_fd = -1};
static struct error error;

static void put(const char *path, const char *text)
{
    unlink(path);
    append_text(path, text);
}

static void make_job(void)
{
    assert_int_equal(file_make_directories("tree/job", 0755), 0);
    put("tree/job/cpu.max", "50000 100000\n");
    put("tree/job/cpu.weight", "40\n");
}

static const char *value_of(enum knob knob)
{
    static struct knob_value value;

    assert_int_equal(knob_read(&knobs, "/job", knob, &value), 0);
    return value.text;
}

/* As a new process would. */
static int reopen(void)
{
    journal_close(&knobs.journal);
    return journal_open(&knobs.journal, "state", 1, 0, &error);
}

static int set(enum weighting weighting, double cores)
{
    return actuator_set(&knobs, "/job", &(struct cpu_setting){weighting, cores}, &error);
}

/* Version 1, as it is stored. */
static void leave_journal(const char *boot_id, const char *cgroup, const char *file)
{
    char text[512], this_boot[37];
    struct stat status;

    make_job();
    put("tree/job/cpu.max", "2000 10000\n");
    assert_int_equal(stat("tree/job", &status), 0);
    file_read_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", this_boot, sizeof(this_boot));
    snprintf(text, sizeof(text),
             "{\"version\": 1, \"boot_id\": \"%s\", \"tree_inode\": 1, \"values\": [{\"cgroup\": "
             "\"%s\", \"inode\": %" PRIu64 ", \"file\": \"%s\", \"original\": \"max 100000\", "
             "\"written\": [\"2000 10000\", \"1000 10000\"]}]}",
             boot_id ?: this_boot, cgroup, (uint64_t)status.st_ino, file);
    mkdir("state", 0755);
    put("state/" JOURNAL_NAME, text);
}

TEST(a_crash_between_the_note_and_the_write_is_undone)
{
    leave_journal(NULL, "/job", "cpu.max");
    assert_int_equal(reopen(), 0);
    assert_int_equal(knobs_restore(&knobs, "", &error), 1);
    assert_string_equal(value_of(KNOB_MAX), "max 100000");
    assert_int_equal(access("state/" JOURNAL_NAME, F_OK), -1);
}

TEST(a_journal_from_before_a_reboot_or_for_an_earlier_cgroup_changes_nothing)
{
    leave_journal("another boot", "/job", "cpu.max");
    assert_int_equal(reopen() ?: knobs_restore(&knobs, "", &error), 0);
    leave_journal(NULL, "/job", "cpu.max");
    assert_int_equal(rename("tree/job", "tree/old"), 0);
    make_job();
    put("tree/job/cpu.max", "2000 10000\n");
    assert_int_equal(reopen() ?: knobs_restore(&knobs, "", &error), 0);
    assert_string_equal(value_of(KNOB_MAX), "2000 10000");
}

TEST(a_journal_that_cannot_be_used_is_refused_and_kept)
{
    leave_journal(NULL, "/../tree/job", "cpu.max");
    assert_int_equal(reopen(), -EBADMSG);
    leave_journal(NULL, "/job", "cgroup.freeze");
    assert_int_equal(reopen(), -EBADMSG);
    leave_journal(NULL, "/job", "cpu.max");
    assert_int_equal(journal_open(&knobs.journal, "state", 2, 0, &error), -EXDEV);
    put("state/" JOURNAL_NAME, "{\"version\": 1, \"boo");
    assert_int_equal(reopen(), -EBADMSG);
    put("state/" JOURNAL_NAME, "{\"version\": 2}");
    assert_int_equal(reopen(), -ENOTSUP);
    assert_contains(error.text, "a newer runprobe");
    assert_int_equal(unlink("state/" JOURNAL_NAME), 0);
    chmod("state", 0777);
    assert_int_equal(reopen(), -EPERM);
}

TEST(nothing_changes_unless_the_journal_was_written)
{
    make_job();
    assert_int_equal(reopen(), 0);
    mkdir("state/.balance.json.new", 0755);
    for (int attempt = 0; attempt < 2; attempt++)
        assert_int_equal(set(WEIGHT_HALF, 0.2), -EISDIR);
    assert_string_equal(value_of(KNOB_WEIGHT), "40");
    assert_string_equal(value_of(KNOB_MAX), "50000 100000");
}

TEST(a_kernel_without_cpu_idle_gets_the_least_weight)
{
    make_job();
    assert_int_equal(reopen() ?: set(WEIGHT_IDLE, 0), 0);
    assert_string_equal(value_of(KNOB_WEIGHT), "1");
}

TEST(whatever_is_asked_no_value_passes_its_original_and_a_crash_loses_none)
{
    unsigned short seed[3] = {7};
    double quota, period;

    make_job();
    assert_int_equal(reopen(), 0);
    for (int i = 0; i < 300; i++) {
        assert_int_equal(set(nrand48(seed) % (WEIGHT_IDLE + 1), erand48(seed)), 0);
        assert_in_range(atoi(value_of(KNOB_WEIGHT)), 1, 40);
        assert_int_equal(sscanf(value_of(KNOB_MAX), "%lf %lf", &quota, &period), 2);
        assert_true(quota / period <= 0.5);
        if (nrand48(seed) % 4)
            continue;
        assert_true((reopen() ?: knobs_restore(&knobs, "", &error)) >= 0);
        assert_string_equal(value_of(KNOB_WEIGHT), "40");
        assert_string_equal(value_of(KNOB_MAX), "50000 100000");
    }
}

TEST(only_the_value_that_somebody_else_set_is_left)
{
    make_job();
    assert_int_equal(reopen() ?: set(WEIGHT_HALF, 0.2), 0);
    put("tree/job/cpu.weight", "77\n");
    assert_int_equal(set(WEIGHT_QUARTER, 0.2), -ESTALE);
    assert_int_equal(knobs_restore(&knobs, "/job", &error), 1);
    assert_string_equal(value_of(KNOB_WEIGHT), "77");
    assert_string_equal(value_of(KNOB_MAX), "50000 100000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_crash_between_the_note_and_the_write_is_undone),
        scratch_test(a_journal_from_before_a_reboot_or_for_an_earlier_cgroup_changes_nothing),
        scratch_test(a_journal_that_cannot_be_used_is_refused_and_kept),
        scratch_test(nothing_changes_unless_the_journal_was_written),
        scratch_test(a_kernel_without_cpu_idle_gets_the_least_weight),
        scratch_test(whatever_is_asked_no_value_passes_its_original_and_a_crash_loses_none),
        scratch_test(only_the_value_that_somebody_else_set_is_left),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
