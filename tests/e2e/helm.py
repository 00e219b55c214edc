"""The real helm and kubectl, as the administrator of a test's API server."""

import json
import os
import subprocess
from pathlib import Path

from e2e.apiserver import ApiServer
from e2e.server import program
from support.paths import CHECKOUT

CHART = CHECKOUT / "deploy/helm/runprobe"
RELEASE = NAMESPACE = "runprobe"
TIMEOUT_S = 600


class Admin:
    def __init__(self, api: ApiServer, folder: Path):
        self.kubeconfig = api.write_admin_kubeconfig(folder / "admin.kubeconfig")
        self._env = {"PATH": os.defpath, "HOME": str(folder), "KUBECONFIG": str(self.kubeconfig)}

    def run(self, name: str, *arguments, given: dict | None = None, check: bool = True):
        done = subprocess.run(
            [program(name), *map(str, arguments)],
            input=json.dumps(given or {}),
            env=self._env,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def kubectl(self, *arguments, namespace: str = NAMESPACE, **options):
        return self.run("kubectl", "--namespace", namespace, *arguments, **options)

    def get(self, *what: str, namespace: str = NAMESPACE) -> dict:
        return json.loads(self.kubectl("get", *what, "-o", "json", namespace=namespace).stdout)

    def helm(self, *arguments, namespace: str = NAMESPACE, **options):
        return self.run("helm", "--namespace", namespace, *arguments, **options)

    def install(self, values: dict, *flags: str, **options):
        """Installs or upgrades the chart, with these values over its defaults."""
        command = ("upgrade", "--install", "--create-namespace", "--reset-values", RELEASE, CHART)
        return self.helm(*command, "--values", "-", *flags, given=values, **options)
