"""A real NFS mount inside a guest: the kernel's server and client, over loopback."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from vm import debian

PACKAGES = (
    *("nfs-kernel-server", "libevent-core-2.1-7", "libsqlite3-0", "libtirpc3", "libwrap0"),
    "libnsl2",
)
TOOLS_VARIABLE = "RUNPROBE_TEST_NFS_TOOLS"
SERVER = Path("/proc/fs/nfsd")


def fetch_tools() -> Path:
    """Run on the host: a guest has no network. Unpacked, so that no service starts."""

    def fill(root: Path) -> None:
        with debian.archive("bookworm", "amd64") as archive:
            archive.unpack(PACKAGES, root)

    return debian.cached("nfs", PACKAGES, fill)


def _tool(name: str) -> list[str]:
    root = os.environ[TOOLS_VARIABLE]
    libraries = f"LD_LIBRARY_PATH={root}/usr/lib/x86_64-linux-gnu"
    return ["env", libraries, f"{root}/usr/sbin/{name}"]


@contextlib.contextmanager
def _mounted(kind: str, source: str, target: Path, options: str = "rw") -> Iterator[None]:
    target.mkdir(parents=True, exist_ok=True)
    debian.run("mount", "--internal-only", "-t", kind, "-o", options, source, target)
    try:
        yield
    finally:
        debian.run("umount", "--internal-only", target)


@contextlib.contextmanager
def _mountd() -> Iterator[None]:
    """The kernel asks this daemon what is exported, and refuses a client if none listens."""
    with subprocess.Popen([*_tool("rpc.mountd"), "--foreground", "-N2", "-N3"]) as daemon:
        try:
            deadline = time.monotonic() + 60
            while not _has_open(daemon.pid, "nfsd.fh/channel"):
                if daemon.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("rpc.mountd did not start")
                time.sleep(0.05)
            yield
        finally:
            daemon.kill()


def _has_open(pid: int, suffix: str) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return any(os.readlink(fd).endswith(suffix) for fd in Path(f"/proc/{pid}/fd").iterdir())
    return False


@contextlib.contextmanager
def _serving(export: Path) -> Iterator[None]:
    options = "rw,fsid=0,insecure,no_root_squash,no_subtree_check"
    # Without this folder the server cannot tell that no client has state to reclaim.
    Path("/var/lib/nfs/v4recovery").mkdir(parents=True, exist_ok=True)
    Path("/var/lib/nfs/etab").touch()
    with contextlib.ExitStack() as stack:
        stack.enter_context(_mounted("nfsd", "nfsd", SERVER))
        debian.run(*_tool("exportfs"), "-i", "-o", options, f"127.0.0.1:{export}")
        stack.callback(debian.run, *_tool("exportfs"), "-u", f"127.0.0.1:{export}")
        stack.enter_context(_mountd())
        stack.callback(debian.run, *_tool("rpc.nfsd"), "0")
        debian.run(*_tool("rpc.nfsd"), "-N", "3", "--host", "127.0.0.1", "4")
        (SERVER / "v4_end_grace").write_text("Y\n")
        yield


@contextlib.contextmanager
def nfs_mount(export: Path | None = None, options: str = "") -> Iterator[Path]:
    """Yield an NFS 4.2 mount of `export`, a folder on tmpfs or ext4 (default: a new tmpfs).

    `options` adds mount options. The server is 127.0.0.1:2049, so netem on lo slows it down.
    One mount at a time.
    """
    if TOOLS_VARIABLE not in os.environ:
        raise RuntimeError("NFS is served only inside an x86-64 guest of tests/vm/run.py")
    with contextlib.ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="nfs-"))
        stack.callback(folder.rmdir)
        stack.callback(lambda: [child.rmdir() for child in folder.iterdir()])
        if export is None:
            export = folder / "export"
            stack.enter_context(_mounted("tmpfs", "tmpfs", export))
        stack.enter_context(_serving(export))
        client = f"vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1,{options}".rstrip(",")
        stack.enter_context(_mounted("nfs4", "127.0.0.1:/", folder / "mount", client))
        yield folder / "mount"
