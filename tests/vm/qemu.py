"""QEMU's command line."""

from pathlib import Path

from vm import debian

KERNEL_ARGUMENTS = "quiet panic=-1 mitigations=off cgroup_no_v1=all cryptomgr.notests"


def _machine(architecture: str, cpus: int) -> list[str]:
    # Always emulated: a nested host may offer /dev/kvm and then hang on it.
    accelerator = ["-accel", "tcg,thread=multi"]
    if architecture == "arm64":
        machine = [debian.program("qemu-system-aarch64"), "-M", "virt", "-cpu", "cortex-a72"]
        arguments = "console=ttyAMA0"
    else:
        machine = [debian.program("qemu-system-x86_64"), "-M", "q35,sata=off,smbus=off"]
        machine += ["-cpu", "Nehalem"]
        # On a busy host the kernel's checks of its timers fail, though the timers are sound.
        arguments = "console=ttyS0 tsc=reliable no_timer_check"
    devices = ["-smp", str(cpus), "-nodefaults", "-display", "none", "-no-reboot"]
    return [*machine, *accelerator, *devices, "-append", f"{KERNEL_ARGUMENTS} {arguments}"]


def hit_stale_breakpoint(console: str) -> bool:
    """Whether the guest died of a race in the emulator, which needs two CPUs.

    The kernel patches its own code through a breakpoint whenever a probe is attached. Another
    emulated CPU can still run that breakpoint after it has been removed.
    """
    return " int3: 0000 [#1]" in console and "Kernel panic" in console


def _escaped(path: Path) -> str:
    return str(path).replace(",", ",,")


def share(tag: str, folder: Path, *, writable: bool) -> list[str]:
    options = f"security_model=none,multidevs=remap,readonly={'off' if writable else 'on'}"
    return ["-virtfs", f"local,path={_escaped(folder)},mount_tag={tag},{options}"]


def disk(image: Path) -> list[str]:
    """A scratch disk: nothing waits for the host's own."""
    return ["-drive", f"file={_escaped(image)},format=raw,if=virtio,cache=unsafe"]


def network(tap: str) -> list[str]:
    backend = f"tap,id=net,ifname={tap},script=no,downscript=no"
    return ["-netdev", backend, "-device", "virtio-net-pci,netdev=net,romfile="]


def command(
    architecture: str, image: Path, initramfs: Path, memory_mb: int, console: Path, cpus: int = 2
) -> list[str]:
    return [
        *_machine(architecture, cpus),
        *("-m", str(memory_mb), "-kernel", str(image), "-initrd", str(initramfs)),
        *("-chardev", f"file,id=console,path={_escaped(console)}", "-serial", "chardev:console"),
        *("-device", "virtio-rng-pci"),
    ]
