"""Debian packages of any release or architecture, unpacked into the user's cache.

Nothing is installed: apt runs on private state, and no maintainer script is run.
"""

import contextlib
import fcntl
import getpass
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "runprobe/vm"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"


class SetupError(Exception):
    """The guest cannot be prepared; the message says why."""


def program(name: str) -> str:
    found = shutil.which(name, path=PATH)
    if not found:
        raise SetupError(f"{name} is missing: install the packages in tests/vm/packages.txt")
    return found


def run(name: str, *arguments: str | Path, **options) -> str:
    result = subprocess.run(
        [program(name), *arguments], capture_output=True, text=True, check=False, **options
    )
    if result.returncode:
        raise SetupError(f"{name} failed: {result.stderr.strip() or result.stdout.strip()}")
    return result.stdout


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, key: object, fill: Callable[[Path], None]) -> Path:
    """Return a folder that `fill` has filled, once for each key."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
    with locked(folder):
        if not folder.exists():
            print(f"vm: preparing {name}", file=sys.stderr)
            partial = Path(f"{folder}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def sources(release: str) -> str:
    """The host's own Debian mirrors, pointed at `release` and its security updates."""
    filters = ["Origin: Debian", "Identifier: Packages", "Component: main"]
    targets = run("apt-get", "indextargets", "--format", "$(REPO_URI) $(CODENAME)", *filters)
    lines = set()
    for target in targets.splitlines():
        uri, codename = target.split()
        if match := re.fullmatch(r"[a-z]+(-security)?", codename):
            lines.add(f"deb [signed-by={KEYRING}] {uri} {release}{match[1] or ''} main\n")
    if not lines:
        raise SetupError("apt knows no Debian mirror: run apt-get update")
    return "".join(sorted(lines))


class Archive:
    """One release and architecture, as seen by a system with nothing installed."""

    def __init__(self, state: Path, architecture: str):
        self.downloads = state / "cache/archives"
        settings = {
            "Dir::State": state,
            "Dir::State::Lists": state / "lists",
            "Dir::State::status": "/dev/null",
            "Dir::Cache": state / "cache",
            "Dir::Cache::pkgcache": "pkgcache.bin",
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": "/dev/null",
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            "APT::Sandbox::User": getpass.getuser(),
            "Acquire::Languages": "none",
            "Acquire::Retries": "3",
        }
        # The host's update hooks act on the host's own state.
        hooks = state / "no-hooks.conf"
        hooks.write_text(
            "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
        )
        self.options = [f"-c={hooks}", *(f"-o{key}={value}" for key, value in settings.items())]

    def apt_get(self, *arguments: str) -> None:
        run("apt-get", *self.options, "-qq", *arguments, cwd=self.downloads)

    def first_dependency(self, package: str) -> str:
        depends = run("apt-cache", *self.options, "depends", package)
        if match := re.search(r"Depends: (\S+)", depends):
            return match[1]
        raise SetupError(f"Debian has no package {package}")

    def unpack(
        self, packages: Iterable[str], root: Path, *, dependencies=False, skip: Iterable[str] = ()
    ) -> None:
        """Unpack into `root`, with /usr merged, leaving out paths that match `skip`."""
        self.apt_get(*(["install", "--download-only"] if dependencies else ["download"]), *packages)
        for name in ("bin", "sbin", "lib"):
            (root / "usr" / name).mkdir(parents=True, exist_ok=True)
            if not (root / name).is_symlink():
                (root / name).symlink_to(f"usr/{name}")
        for package in sorted(self.downloads.glob("*.deb")):
            extract(package, root, skip)
            package.unlink()


def extract(package: Path, root: Path, skip: Iterable[str]) -> None:
    options = ["--keep-directory-symlink", *(f"--exclude={pattern}" for pattern in skip)]
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as deb:
        run("tar", "-x", "-C", root, *options, stdin=deb.stdout)
        deb.stdout.read()
    if deb.returncode:
        raise SetupError(f"cannot unpack {package}")


@contextlib.contextmanager
def archive(release: str, architecture: str) -> Iterator[Archive]:
    state = CACHE / f"apt-{release}-{architecture}"
    with locked(state):
        shutil.rmtree(state / "cache", ignore_errors=True)
        for folder in ("lists/partial", "cache/archives/partial"):
            (state / folder).mkdir(parents=True, exist_ok=True)
        (state / "sources.list").write_text(sources(release))
        opened = Archive(state, architecture)
        opened.apt_get("update", "--error-on=any")
        yield opened
