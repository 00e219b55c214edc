"""An interactive bash on a terminal of its own, typed at as a person would."""

import contextlib
import os
import pty
import re
import select
import time

from support.agent import clean_environment


class Terminal:
    def __init__(self, fd):
        self._fd, self._unread = fd, ""

    def type(self, keys):
        os.write(self._fd, keys.encode())

    def expect(self, pattern, timeout=60):
        """Returns all that was shown up to the end of the match."""
        deadline = time.monotonic() + timeout
        while not (found := re.search(pattern, self._unread)):
            assert time.monotonic() < deadline, f"no {pattern!r} in {self._unread!r}"
            if select.select([self._fd], [], [], 0.1)[0]:
                self._unread += os.read(self._fd, 65536).decode(errors="replace")
        shown, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return shown


@contextlib.contextmanager
def shell(cgroup, prefix=(), env=None):
    keyboard, screen = pty.openpty()
    command = (*prefix, "setsid", "--ctty", "bash", "--norc", "--noediting", "-i")
    env = clean_environment({"PS1": "ready> ", "HISTFILE": ""} | (env or {}))
    process = cgroup.spawn(*command, stdin=screen, stdout=screen, stderr=screen, env=env, cwd="/")
    try:
        terminal = Terminal(keyboard)
        terminal.expect("ready> ")
        yield terminal
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(screen)
