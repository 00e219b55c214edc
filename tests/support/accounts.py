"""An ordinary user, `ada`, who exists only in a mount namespace, with the real sudo."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.commands import with_mounts
from support.paths import RUNPROBE

UID, GID, EXTRA_GID, PASSWORD = 54321, 54322, 54323, "made-up"
AS_ADA = ["setpriv", f"--reuid={UID}", f"--regid={GID}", "--init-groups"]


@dataclass(frozen=True)
class Account:
    top: Path

    @property
    def home(self):
        return self.top / "home"

    @property
    def program(self):
        """She may be unable to reach the checkout."""
        return self.top / "runprobe"

    @property
    def exists(self):
        """A prefix under which she does."""
        binds = [f"mount --bind {self.top}/{f} /etc/{f}" for f in ("passwd", "group", "shadow")]
        binds += [f"mount --bind {self.top}/sudoers /etc/sudoers", "mount -t tmpfs none /run"]
        return with_mounts("\n".join(binds))

    @property
    def logged_in(self):
        return [*self.exists, *AS_ADA]

    def allow_sudo(self, rule):
        defaults = 'Defaults env_reset, use_pty, !fqdn, secure_path="/usr/sbin:/usr/bin:/bin"'
        (self.top / "sudoers").write_text(f"{defaults}\n{rule}\n")
        (self.top / "sudoers").chmod(0o440)


@contextlib.contextmanager
def account():
    with tempfile.TemporaryDirectory() as name:
        made = Account(Path(name))
        made.top.chmod(0o755)
        made.home.mkdir()
        os.chown(made.home, UID, GID)
        shutil.copy(RUNPROBE, made.program)
        hashed = subprocess.check_output(["openssl", "passwd", "-6", PASSWORD], text=True).strip()
        files = {
            "passwd": f"root:x:0:0::/root:/bin/sh\nada:x:{UID}:{GID}::{made.home}:/bin/sh\n",
            "group": f"root:x:0:\nada:x:{GID}:\ngpu:x:{EXTRA_GID}:ada\n",
            "shadow": f"root:*:20000::::::\nada:{hashed}:20000::::::\n",
        }
        for file, text in files.items():
            (made.top / file).write_text(text)
        made.allow_sudo("ada ALL=(ALL) NOPASSWD: ALL")
        yield made
