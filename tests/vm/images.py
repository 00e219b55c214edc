"""What a guest boots from: a Debian kernel, an initramfs and, for arm64, a root."""

import lzma
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from vm import debian


@dataclass(frozen=True)
class Kernel:
    release: str
    architecture: str
    metapackage: str


KERNELS = {
    "6.1": Kernel("bookworm", "amd64", "linux-image-amd64"),
    "6.12": Kernel("bookworm", "amd64", "linux-image-6.12-amd64"),
    "5.10": Kernel("bullseye", "amd64", "linux-image-amd64"),
    "6.1-arm64": Kernel("bookworm", "arm64", "linux-image-arm64"),
}
GUEST_INIT = Path(__file__).with_name("guest-init.sh")
BOOT_MODULES = ("virtio_pci", "virtio_rng", "9pnet_virtio", "9p", "overlay")
# Drivers for hardware that no guest has: most of a kernel's size, and of depmod's time.
UNUSED_MODULES = (
    "kernel/sound",
    *(f"kernel/drivers/{name}" for name in ("gpu", "media", "infiniband", "staging", "iio")),
    *(f"kernel/drivers/net/{name}" for name in ("wireless", "ethernet")),
)
ARM64_PACKAGES = (
    *("base-passwd", "bash", "coreutils", "dash", "grep", "sed", "findutils", "libc-bin"),
    *("iproute2", "kmod", "mount", "util-linux", "python3.11-minimal", "strace"),
    *("libc6-dev", "libgcc-12-dev", "libstdc++-12-dev", "linux-libc-dev", "uthash-dev"),
    *("libbpf-dev", "libelf-dev", "libprotobuf-c-dev", "libgrpc-dev", "libcurl4-openssl-dev"),
    *("libjansson-dev", "libyaml-dev", "libmicrohttpd-dev", "libevent-dev"),
    *("libcap-dev", "libutf8proc-dev"),
    *("zlib1g-dev", "libssl-dev"),
)
DOCUMENTATION = ("./usr/share/doc", "./usr/share/man", "./usr/share/locale")


def modules_of(tree: Path) -> Path:
    (modules,) = (tree / "lib/modules").iterdir()
    return modules


def without_xz(image: bytes) -> bytes:
    """An emulated CPU takes seconds to unpack an x86 kernel, and QEMU boots the ELF inside too."""
    if image[0x202:0x206] != b"HdrS":
        return image
    # The x86 boot protocol gives the setup code's sectors, and the payload's offset after them.
    payload = image[(image[0x1F1] + 1) * 512 + int.from_bytes(image[0x248:0x24C], "little") :]
    return lzma.LZMADecompressor().decompress(payload) if payload.startswith(b"\xfd7zXZ") else image


def kernel_tree(name: str) -> Path:
    """A folder with the kernel as `vmlinux`, its modules and a static busybox."""
    kernel = KERNELS[name]

    def fill(tree: Path) -> None:
        with debian.archive(kernel.release, kernel.architecture) as archive:
            image = archive.first_dependency(kernel.metapackage)
            archive.unpack([image, "busybox-static"], tree, skip=UNUSED_MODULES)
        version = modules_of(tree).name
        debian.run("depmod", "-b", tree, version)
        packed = (tree / "boot" / f"vmlinuz-{version}").read_bytes()
        (tree / "vmlinux").write_bytes(without_xz(packed))

    return debian.cached(f"kernel-{name}", (kernel, UNUSED_MODULES), fill)


def boot_modules(tree: Path, names: Iterable[str]) -> list[Path]:
    """Those modules and all that they need, in the order in which they load."""
    where = ["--config=/dev/null", "--dirname", tree, "--set-version", modules_of(tree).name]
    plan = debian.run("modprobe", *where, "--show-depends", "--all", *names)
    steps = (line.strip().split(maxsplit=1) for line in plan.splitlines())
    return list(dict.fromkeys(Path(path) for action, path in steps if action == "insmod"))


def build_initramfs(
    tree: Path,
    settings: str,
    folder: Path,
    init: Path = GUEST_INIT,
    modules: Iterable[str] = BOOT_MODULES,
) -> Path:
    """Pack the script `init` with the shell variables in `settings`."""
    stage = folder / "initramfs"
    (stage / "modules").mkdir(parents=True)
    shutil.copy(tree / "bin/busybox", stage / "busybox")
    shutil.copy(init, stage / "init")
    (stage / "init").chmod(0o755)
    (stage / "settings").write_bytes(os.fsencode(settings))
    for position, module in enumerate(boot_modules(tree, modules)):
        code = module.read_bytes()
        code = lzma.decompress(code) if module.suffix == ".xz" else code
        (stage / f"modules/{position:02}.ko").write_bytes(code)
    names = "\n".join(str(path.relative_to(stage)) for path in sorted(stage.rglob("*")))
    image = folder / "initramfs.cpio"
    debian.run("cpio", "--create", "--format=newc", "-O", image, input=names, cwd=stage)
    return image


def make_links_relative(root: Path) -> None:
    """An absolute link would lead a cross-linker to the host's libraries."""
    for link in list((root / "usr").rglob("*")):
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))


def arm64_root(extra_packages: Iterable[str] = ()) -> Path:
    """The arm64 guest's root, which is also the sysroot of a cross-build."""
    packages = sorted({*ARM64_PACKAGES, *extra_packages})

    def fill(root: Path) -> None:
        with debian.archive("bookworm", "arm64") as archive:
            archive.unpack(packages, root, dependencies=True, skip=DOCUMENTATION)
        make_links_relative(root)
        for name in ("passwd", "group"):
            shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
        (root / "etc/hosts").write_text("127.0.0.1 localhost\n::1 localhost\n")

    return debian.cached("root-arm64", packages, fill)
