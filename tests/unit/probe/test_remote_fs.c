#include "tests/unit/base/harness.h"

#include <linux/magic.h>

#include "bpf/remote_fs.h"

enum { WEKA_MAGIC = 0x18031977, ZFS_MAGIC = 0x2fc12fc1, UNKNOWN_MAGIC = 0x12345678 };

TEST(a_known_one_is_named_even_if_it_has_a_device)
{
    assert_int_equal(remote_fs_of(WEKA_MAGIC, 0, 0), FS_WEKA);
    assert_int_equal(remote_fs_of(WEKA_MAGIC, TYPE_NEEDS_DEVICE, 0), FS_WEKA);
    assert_int_equal(remote_fs_of(AFS_SUPER_MAGIC, 0, 0), FS_AFS);
    assert_int_equal(remote_fs_of(AFS_FS_MAGIC, 0, 0), FS_AFS);
}

TEST(an_unknown_one_is_remote_unless_it_has_a_device)
{
    assert_int_equal(remote_fs_of(UNKNOWN_MAGIC, 0, 0), FS_OTHER);
    assert_int_equal(remote_fs_of(UNKNOWN_MAGIC, TYPE_NEEDS_DEVICE, 0), FS_NONE);
}

TEST(some_are_local_without_a_device)
{
    const __u32 local[] = {ZFS_MAGIC,       TMPFS_MAGIC,          RAMFS_MAGIC,
                           HUGETLBFS_MAGIC, ECRYPTFS_SUPER_MAGIC, EROFS_SUPER_MAGIC_V1};

    for (size_t i = 0; i < sizeof(local) / sizeof(*local); i++)
        assert_int_equal(remote_fs_of(local[i], 0, 0), FS_NONE);
    assert_int_equal(remote_fs_of(BDEVFS_MAGIC, 0, MOUNT_IS_INTERNAL), FS_NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_known_one_is_named_even_if_it_has_a_device),
        cmocka_unit_test(an_unknown_one_is_remote_unless_it_has_a_device),
        cmocka_unit_test(some_are_local_without_a_device),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
