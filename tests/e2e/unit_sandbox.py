"""Usage: unit_sandbox.py SYSCALLS FAMILIES COMMAND...

Runs a command under a systemd unit's allow lists, each given as words. Any other system call
kills it, where systemd would only fail the call, so that a test cannot overlook one.
"""

import errno
import os
import socket
import sys

import seccomp

AF_MAX = 64


def main(syscalls, families, *command):
    rules = seccomp.SyscallFilter(seccomp.KILL_PROCESS)
    for name in set(syscalls.split()) - {"socket"}:
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
            rules.add_rule(seccomp.ALLOW, name)
    allowed = {getattr(socket, name) for name in families.split()}
    for family in range(AF_MAX):
        action = seccomp.ALLOW if family in allowed else seccomp.ERRNO(errno.EAFNOSUPPORT)
        rules.add_rule(action, "socket", seccomp.Arg(0, seccomp.EQ, family))
    rules.load()
    os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
