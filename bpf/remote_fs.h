/* The file systems that no local disk serves. Compiled for BPF and user space. */
#pragma once

#include <linux/types.h>

enum remote_fs {
    FS_NONE,
    FS_FUSE,
    FS_NFS,
    FS_CEPH,
    FS_SMB,
    FS_9P,
    FS_LUSTRE,
    FS_GPFS,
    FS_BEEGFS,
    FS_WEKA,
    FS_PANFS,
    FS_AFS,
    FS_ORANGEFS,
    FS_OTHER,
    FS_COUNT
};

#define TYPE_NEEDS_DEVICE 1          /* FS_REQUIRES_DEV */
#define MOUNT_IS_INTERNAL (1U << 31) /* SB_NOUSER: as that which caches block devices */

/* One that is not known is remote unless it has a block device: the local exceptions are few. */
static inline __attribute__((always_inline)) enum remote_fs
remote_fs_of(__u32 magic, __u32 type_flags, __u32 mount_flags)
{
    switch (magic) {
    case 0x65735546:
        return FS_FUSE;
    case 0x6969:
        return FS_NFS;
    case 0x00c36400:
        return FS_CEPH;
    case 0xff534d42:
    case 0xfe534d42:
        return FS_SMB;
    case 0x01021997:
        return FS_9P;
    case 0x0bd00bd0:
        return FS_LUSTRE;
    case 0x47504653:
        return FS_GPFS;
    case 0x19830326:
        return FS_BEEGFS;
    case 0x18031977:
        return FS_WEKA;
    case 0xaad7aaea:
        return FS_PANFS;
    case 0x5346414f:
    case 0x6b414653:
        return FS_AFS;
    case 0x20030528:
        return FS_ORANGEFS;
    case 0:          /* it could not be read */
    case 0x2fc12fc1: /* ZFS */
    case 0x01021994: /* tmpfs */
    case 0x858458f6: /* ramfs */
    case 0x958458f6: /* hugetlbfs */
    case 0xf15f:     /* eCryptfs */
    case 0xe0f5e1e2: /* EROFS, from a file */
    case 0x24051905: /* UBIFS */
        return FS_NONE;
    default:
        return type_flags & TYPE_NEEDS_DEVICE || mount_flags & MOUNT_IS_INTERNAL ? FS_NONE
                                                                                 : FS_OTHER;
    }
}
