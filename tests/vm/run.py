#!/usr/bin/env python3
"""Run a command as root in a QEMU guest with a Debian kernel and pure cgroup v2.

The guest sees the host's files, and its changes to them are lost, except under --out and in
$RUNPROBE_TEST_COUNTS. It has no network device. The exit status is the command's; or
124 after --timeout; or 125 if the guest died or could not be prepared. A guest that dies of the
emulator's known race is started once more.
"""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.paths import CHECKOUT
from vm import debian, images, nfs, qemu

COUNTS_VARIABLE = "RUNPROBE_TEST_COUNTS"
CONTROL_IN_GUEST = "/run/guest/control"
TIMED_OUT = 124
GUEST_FAILED = 125
CONSOLE_LINES_SHOWN = 80
BOOTS = 2


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--kernel", required=True, choices=images.KERNELS)
    add("--memory", type=int, default=2048, metavar="MB", help="default: %(default)s")
    add("--cpus", type=int, default=2, help="default: %(default)s")
    add("--timeout", type=float, default=1800, metavar="SECONDS", help="default: %(default)s")
    add("--out", type=Path, metavar="DIR", help="a writable share, at the same path in the guest")
    add("--arm64-package", action="append", default=[], metavar="NAME", help="add to the root")
    add("--print-root", action="store_true", help="fetch all, print the guest's root and stop")
    add("command", nargs="*", metavar="-- COMMAND")
    options = parser.parse_args()
    options.architecture = images.KERNELS[options.kernel].architecture
    if bool(options.command) == options.print_root:
        parser.error("give either -- COMMAND or --print-root")
    if options.arm64_package and options.architecture != "arm64":
        parser.error("--arm64-package needs an arm64 kernel")
    if options.memory < 256 or min(options.timeout, options.cpus) <= 0:
        parser.error("--memory must be at least 256, and --timeout and --cpus above 0")
    options.out = options.out and options.out.resolve()
    return options


def guest_environment(options: argparse.Namespace) -> dict[str, str]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in ("CI", "HOME") or name.startswith("RUNPROBE_")
    }
    environment |= {"PATH": debian.PATH, "LANG": "C.UTF-8", "RUNPROBE_TEST_GUEST": options.kernel}
    environment[COUNTS_VARIABLE] = f"{CONTROL_IN_GUEST}/counts"
    if options.architecture == "amd64":
        environment[nfs.TOOLS_VARIABLE] = str(nfs.fetch_tools())
    return environment


def write_job(control: Path, command: list[str], environment: dict[str, str]) -> None:
    variables = [f"{name}={value}" for name, value in environment.items()]
    line = shlex.join(["/usr/bin/env", "-i", *variables, *command])
    job = f"cd {shlex.quote(os.getcwd())} && exec {line}\n"
    (control / "job").write_bytes(os.fsencode(job))


def init_settings(root: Path, tree: Path, out: Path | None) -> str:
    """What guest-init.sh needs to know, as shell code."""
    variables = {"root": root, "modules": images.modules_of(tree).resolve(), "out": out or ""}
    lines = [f"{name}={shlex.quote(str(value))}" for name, value in variables.items()]
    # These may lie under a folder that the guest mounts afresh, or be missing from its root.
    visible = sorted({CHECKOUT, Path.cwd(), debian.CACHE} - {Path("/")})
    return "\n".join([*lines, shlex.join(["set", "--", *map(str, visible)]), ""])


def stream_until_exit(guest: subprocess.Popen, control: Path, timeout: float) -> bool:
    """Copy the job's output to ours. False if the time ran out."""
    deadline = time.monotonic() + timeout
    with open(control / "stdout", "rb") as stdout, open(control / "stderr", "rb") as stderr:
        while True:
            ended = guest.poll() is not None
            for source, sink in ((stdout, sys.stdout.buffer), (stderr, sys.stderr.buffer)):
                sink.write(source.read())
                sink.flush()
            if ended or time.monotonic() > deadline:
                return ended
            time.sleep(0.05)


def failure(status: int, message: str, console: Path) -> int:
    lines = console.read_text(errors="replace").splitlines()[-CONSOLE_LINES_SHOWN:]
    print(*lines, f"vm: {message}", sep="\n", file=sys.stderr)
    return status


def supervise(command: list[str], control: Path, timeout: float) -> int:
    for name in ("stdout", "stderr", "status", "console", "counts"):
        (control / name).touch()
    # QEMU must not outlive this process, even if that is killed outright.
    tied = [debian.program("setpriv"), "--pdeathsig", "KILL", *command]
    with subprocess.Popen(tied, stdin=subprocess.DEVNULL) as guest:
        try:
            ended = stream_until_exit(guest, control, timeout)
        finally:
            guest.kill()
    if status := (control / "status").read_text():
        return int(status)
    if not ended:
        return failure(TIMED_OUT, f"the guest ran past {timeout:g} s", control / "console")
    return failure(GUEST_FAILED, "the guest died before the command ended", control / "console")


def pass_on_counts(control: Path) -> None:
    if counts := os.environ.get(COUNTS_VARIABLE):
        with open(counts, "a") as file:
            file.write((control / "counts").read_text())


def run(options: argparse.Namespace, control: Path) -> int:
    tree = images.kernel_tree(options.kernel)
    root = (
        Path("/") if options.architecture == "amd64" else images.arm64_root(options.arm64_package)
    )
    write_job(control, options.command, guest_environment(options))
    if options.print_root:
        print(root)
        return 0
    initramfs = images.build_initramfs(tree, init_settings(root, tree, options.out), control)
    image, console = tree / "vmlinux", control / "console"
    command = qemu.command(
        options.architecture, image, initramfs, options.memory, console, options.cpus
    )
    command += qemu.share("host", Path("/"), writable=False)
    command += qemu.share("control", control, writable=True)
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        command += qemu.share("out", options.out, writable=True)
    status = supervise(command, control, options.timeout)
    pass_on_counts(control)
    return status


def emulator_is_at_fault(control: Path) -> bool:
    found = qemu.hit_stale_breakpoint((control / "console").read_text(errors="replace"))
    if found:
        print("vm: the emulator ran a stale breakpoint; no test is at fault", file=sys.stderr)
    return found


def main() -> int:
    options = parse_arguments()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        for _ in range(BOOTS):
            with tempfile.TemporaryDirectory(prefix="runprobe-vm-") as control:
                status = run(options, Path(control))
                if status != GUEST_FAILED or not emulator_is_at_fault(Path(control)):
                    break
        return status
    except (debian.SetupError, OSError) as error:
        print(f"vm: {error}", file=sys.stderr)
        return GUEST_FAILED


if __name__ == "__main__":
    sys.exit(main())
