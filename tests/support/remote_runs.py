"""What the tests of a backend expect of a command's end."""

import json

from support.agent import runprobe

SECRET = "s3cret-token"


def parsed(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def failure(done, status=1):
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done.stderr
    assert SECRET not in done.stderr
    return done.stderr


def ask(server, *arguments, **options):
    return runprobe(*arguments, server.flag, server.url, "--format=json", **options)


def listed(server, *flags):
    return [run["id"] for run in parsed(ask(server, "runs", *flags))["runs"]]
