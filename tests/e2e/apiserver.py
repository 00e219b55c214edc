"""A real etcd and kube-apiserver on loopback, with TLS and RBAC.

No kubelet or controller runs, so the test writes each pod's status itself.
"""

import base64
import contextlib
import json
import secrets
import ssl
import urllib.request
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from e2e.server import HttpError, fetch, free_addresses, serving, write_config
from support.certs import LOOPBACK_NAMES, Certs, make_certs
from support.waiting import wait_for

AGENT = "runprobe"
AGENT_RULES = [
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]},
    {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]},
]
# The address of the Service `kubernetes`, which pods are told to use.
SERVICE_ADDRESS = "10.96.0.1"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
# Kubeconfigs are nearly always block YAML, so this one is too.
KUBECONFIG = """\
apiVersion: v1
kind: Config
current-context: test
clusters:
- name: test
  cluster:
    server: {url}
    certificate-authority: {ca}
contexts:
- name: test
  context:
    cluster: test
    user: agent
users:
- name: agent
  user:
    token: {token}
"""


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _pod_path(pod: dict) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])


def _status_of(container: dict, container_id: str, state: dict) -> dict:
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "containerID": container_id,
        "ready": "running" in state,
        "restartCount": 0,
        "state": state,
    }


def _terminated(started: str, exit_code: int, reason: str) -> dict:
    times = {"startedAt": started, "finishedAt": _now()}
    return {"terminated": {"exitCode": exit_code, "reason": reason, **times}}


def container_ids(pod: dict) -> dict[str, str]:
    """The 64 hex digits of each started container's id, by the container's name."""
    kinds = ("initContainerStatuses", "containerStatuses")
    statuses = (status for kind in kinds for status in pod["status"].get(kind, []))
    return {status["name"]: status["containerID"].split("://")[1] for status in statuses}


class ApiServer:
    """Its methods act as the administrator. `kubeconfig` is the agent's, with few rights."""

    def __init__(self, url: str, certs: Certs, kubeconfig: Path):
        self.url, self.ca, self.kubeconfig = url, certs.ca, kubeconfig
        self.certs = certs
        self._tls = ssl.create_default_context(cafile=certs.ca)
        self._tls.load_cert_chain(certs.client_cert, certs.client_key)

    def request(self, method: str, path: str, body: dict | None = None) -> dict:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else json.dumps(body).encode()
        sent = urllib.request.Request(self.url + path, data, {"Content-Type": kind}, method=method)
        return json.loads(fetch(sent, tls=self._tls))

    def is_ready(self) -> bool:
        return fetch(f"{self.url}/readyz", tls=self._tls) == b"ok"

    def write_admin_kubeconfig(self, path: Path, url: str | None = None) -> Path:
        """It holds its certificates, so it can be moved."""

        def embedded(file: Path) -> str:
            return base64.b64encode(file.read_bytes()).decode()

        cluster = {"server": url or self.url, "certificate-authority-data": embedded(self.ca)}
        user = {
            "client-certificate-data": embedded(self.certs.client_cert),
            "client-key-data": embedded(self.certs.client_key),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        }
        write_config(path, config).chmod(0o600)
        return path

    def _ensure(self, collection: str, name: str, **fields) -> None:
        try:
            self.request("POST", collection, {"metadata": {"name": name}, **fields})
        except HttpError as error:
            if error.status != 409:
                raise

    def ensure_account(self, namespace: str, name: str) -> None:
        self._ensure("/api/v1/namespaces", namespace)
        self._ensure(f"/api/v1/namespaces/{namespace}/serviceaccounts", name)

    def _agent_may_watch(self) -> bool:
        question = {
            "user": f"system:serviceaccount:{AGENT}:{AGENT}",
            "resourceAttributes": {"verb": "watch", "resource": "pods"},
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self.request("POST", path, {"spec": question})["status"]["allowed"]

    def admit_agent(self) -> None:
        """Make the agent's service account and write its kubeconfig."""
        self.ensure_account(AGENT, AGENT)
        self._ensure(f"{RBAC}/clusterroles", AGENT, rules=AGENT_RULES)
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": AGENT}
        account = {"kind": "ServiceAccount", "namespace": AGENT, "name": AGENT}
        self._ensure(f"{RBAC}/clusterrolebindings", AGENT, roleRef=role, subjects=[account])
        wait_for(self._agent_may_watch, "the agent's role to take effect")
        self.kubeconfig.touch(0o600)
        ca, token = json.dumps(str(self.ca)), self.agent_token()
        self.kubeconfig.write_text(KUBECONFIG.format(url=self.url, ca=ca, token=token))

    def agent_token(self) -> str:
        path = f"/api/v1/namespaces/{AGENT}/serviceaccounts/{AGENT}/token"
        return self.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]

    def create_node(self, name: str, labels: dict | None = None) -> dict:
        metadata = {"name": name, "labels": labels or {}}
        return self.request("POST", "/api/v1/nodes", {"metadata": metadata})

    def create_pod(self, manifest: dict, node: str) -> dict:
        """The stored pod: pending, with its uid and QoS class, and no container ids yet."""
        namespace = manifest["metadata"].get("namespace", "default")
        self.ensure_account(namespace, manifest["spec"].get("serviceAccountName", "default"))
        bound = {**manifest, "spec": {**manifest["spec"], "nodeName": node}}
        return self.request("POST", f"/api/v1/namespaces/{namespace}/pods", bound)

    def set_status(self, pod: dict, status: dict) -> dict:
        return self.request("PATCH", f"{_pod_path(pod)}/status", {"status": status})

    def start_pod(self, pod: dict, ids: dict | None = None, runtime: str = "containerd") -> dict:
        """Report the pod as running. A container that `ids` does not name gets a random id."""
        now = _now()

        def statuses(kind: str, state: dict) -> list[dict]:
            containers = pod["spec"].get(kind, [])
            chosen = {each["name"]: secrets.token_hex(32) for each in containers} | (ids or {})
            return [_status_of(c, f"{runtime}://{chosen[c['name']]}", state) for c in containers]

        status = {
            "phase": "Running",
            "startTime": now,
            "initContainerStatuses": statuses("initContainers", _terminated(now, 0, "Completed")),
            "containerStatuses": statuses("containers", {"running": {"startedAt": now}}),
        }
        return self.set_status(pod, status)

    def finish_pod(self, pod: dict, exit_code: int = 0, reason: str | None = None) -> dict:
        """Report that every container of a started pod has exited."""
        status = self.request("GET", _pod_path(pod))["status"]
        reason = reason or ("Error" if exit_code else "Completed")
        state = _terminated(status["startTime"], exit_code, reason)
        ended = [each | {"ready": False, "state": state} for each in status["containerStatuses"]]
        phase = "Failed" if exit_code else "Succeeded"
        return self.set_status(pod, {"phase": phase, "containerStatuses": ended})

    def delete_pod(self, pod: dict) -> None:
        # A grace period would wait for a kubelet.
        self.request("DELETE", _pod_path(pod), {"gracePeriodSeconds": 0})


@contextlib.contextmanager
def _run_etcd(folder: Path) -> Iterator[str]:
    client, peer = (f"http://{address}" for address in free_addresses(2))
    config = {
        "name": "test",
        "data-dir": str(folder / "etcd-data"),
        "listen-client-urls": client,
        "advertise-client-urls": client,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": f"test={peer}",
    }
    arguments = [f"--config-file={write_config(folder / 'etcd.yaml', config)}"]
    with serving("etcd", arguments, folder, lambda: fetch(f"{client}/health")):
        yield client


def _apiserver_arguments(address: str, etcd: str, certs: Certs) -> list[str]:
    host, port = address.split(":")
    return [
        f"--etcd-servers={etcd}",
        f"--bind-address={host}",
        f"--secure-port={port}",
        f"--advertise-address={host}",
        # The reconciler refuses to advertise a loopback address.
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/24",
        f"--tls-cert-file={certs.server_cert}",
        f"--tls-private-key-file={certs.server_key}",
        f"--client-ca-file={certs.ca}",
        "--authorization-mode=Node,RBAC",
        f"--service-account-issuer=https://{address}",
        f"--service-account-key-file={certs.server_cert}",
        f"--service-account-signing-key-file={certs.server_key}",
        "--kubelet-preferred-address-types=InternalIP",
        # etcd 3.4 cannot serve streaming lists.
        "--feature-gates=WatchList=false",
    ]


@contextlib.contextmanager
def run_apiserver(folder: Path, admit_agent: bool = True) -> Iterator[ApiServer]:
    folder = folder.absolute()
    names = f"{LOOPBACK_NAMES},IP:{SERVICE_ADDRESS}"
    certs = make_certs(folder / "apiserver-certs", names, "/O=system:masters/CN=admin")
    with _run_etcd(folder) as etcd:
        (address,) = free_addresses(1)
        server = ApiServer(f"https://{address}", certs, folder / "kubeconfig")
        arguments = _apiserver_arguments(address, etcd, certs)
        with serving("kube-apiserver", arguments, folder, server.is_ready):
            if admit_agent:
                server.admit_agent()
            yield server
