"""A stand-in for the Kubernetes API server: lists and watches of pods over TLS, with faults."""

import base64
import contextlib
import copy
import json
import secrets
import socket
import tempfile
import threading
import time
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from support.certs import make_certs


def _now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def plain_pod(node, namespace="default", containers=None, name=None, labels=None, annotations=None):
    """A running pod with a fresh uid. `containers` maps names to ids; None is not started yet."""
    uid = str(uuid.uuid4())
    containers = {"app": secrets.token_hex(32)} if containers is None else containers
    statuses = [
        {
            "name": key,
            "containerID": f"containerd://{id_}",
            "state": {"running": {"startedAt": _now()}},
        }
        for key, id_ in containers.items()
        if id_
    ]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name or f"pod-{uid[:8]}",
            "namespace": namespace,
            "uid": uid,
            "creationTimestamp": _now(),
            "labels": dict(labels or {}),
            "annotations": dict(annotations or {}),
        },
        "spec": {"nodeName": node, "containers": [{"name": key} for key in containers]},
        "status": {"phase": "Running" if statuses else "Pending", "containerStatuses": statuses},
    }


def polyaxon_pod(
    run_id,
    node,
    namespace="polyaxon",
    containers=None,
    *,
    name=None,
    owner="acme",
    project="vision",
    run_name="resnet",
    kind="job",
    labels=None,
    annotations=None,
):
    """A pod of the run `run_id`, which is 32 hex digits."""
    own_labels = {
        "app.kubernetes.io/managed-by": "polyaxon",
        "app.kubernetes.io/part-of": "polyaxon-runs",
        "app.kubernetes.io/instance": run_id,
        "operation.polyaxon.com/uuid": run_id,
    }
    facts = {"owner": owner, "project": project, "name": run_name, "kind": kind}
    own_annotations = {f"operation.polyaxon.com/{key}": value for key, value in facts.items()}
    return plain_pod(
        node,
        namespace,
        {"polyaxon-main": secrets.token_hex(32)} if containers is None else containers,
        name or f"plx-operation-{run_id}-{secrets.token_hex(3)}",
        own_labels | (labels or {}),
        own_annotations | (annotations or {}),
    )


def finished(pod, exit_code=0, reason=None):
    """A copy of `pod` whose containers have all exited."""
    pod = copy.deepcopy(pod)
    pod["status"]["phase"] = "Failed" if exit_code else "Succeeded"
    for status in pod["status"]["containerStatuses"]:
        ending = {"exitCode": exit_code, "finishedAt": _now()}
        ending["reason"] = reason or ("Error" if exit_code else "Completed")
        status["state"] = {"terminated": status["state"].get("running", {}) | ending}
    return pod


@dataclass
class Request:
    verb: str  # "list", "page" (the rest of a list), "watch" or "node"
    query: dict
    authorization: str | None
    at: float


def _status(code):
    return {"kind": "Status", "status": "Failure", "code": code, "message": f"injected {code}"}


class FakeApiServer:
    """Use as a context manager. It binds to loopback, and `kubeconfig` is a path."""

    def __init__(self, page_size=None, require_client_certificate=False):
        self.token = secrets.token_hex(16)  # None lets anyone in
        self.page_size = page_size
        self.node_labels = {}
        self.requests = []
        self._require_client = require_client_certificate
        self._changed = threading.Condition()
        self._pods, self._events, self._pages, self._faults = {}, [], {}, []
        self._version, self._oldest, self._epoch, self._closing = 1, 0, 0, False

    def __enter__(self):
        self._scratch = tempfile.TemporaryDirectory()
        self.certs = make_certs(self._scratch.name)
        self._bind(0)
        self._listen()
        self.url = f"https://127.0.0.1:{self._server.server_port}"
        self.kubeconfig = Path(self._scratch.name) / "kubeconfig"
        self.write_kubeconfig({"token": self.token})
        return self

    def _bind(self, port):
        self._server = _Server(("127.0.0.1", port), _Handler, bind_and_activate=False)
        self._server.api, self._server.connections = self, []
        self._server.tls = self.certs.server_context(self._require_client)
        self._server.server_bind()

    def _listen(self):
        self._server.server_activate()
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @contextlib.contextmanager
    def restarting(self):
        """Cuts every connection, refuses new ones meanwhile, and comes back with no history."""
        old = self._server
        old.shutdown()
        old.server_close()
        self._bind(old.server_port)
        for connection in old.connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
        try:
            yield
        finally:
            with self._changing():
                self._version += 1
                self._oldest = self._version
            self._listen()

    def __exit__(self, *_):
        with self._changing():
            self._closing = True
        self._server.shutdown()
        self._server.server_close()
        self._scratch.cleanup()

    def write_kubeconfig(self, user, ca=None):
        authority = base64.b64encode((ca or self.certs.ca).read_bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority}
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "fake", "user": "agent"}}],
            "clusters": [{"name": "fake", "cluster": cluster}],
            "users": [{"name": "agent", "user": user}],
        }
        self.kubeconfig.write_text(json.dumps(config, indent=1))

    def put(self, pod):
        with self._changing():
            uid = pod["metadata"]["uid"]
            self._pods[uid] = self._record("MODIFIED" if uid in self._pods else "ADDED", pod)

    def delete(self, pod):
        with self._changing():
            self._record("DELETED", self._pods.pop(pod["metadata"]["uid"]))

    def delete_unseen(self, pod):
        """Deletes `pod` in a stretch of history that is lost, so that watches get 410."""
        with self._changing():
            del self._pods[pod["metadata"]["uid"]]
            self._version += 1
            self._oldest = self._version
            self._epoch += 1

    def bookmark(self):
        """Sends a bookmark, and returns its version."""
        with self._changing():
            return self._record("BOOKMARK", {"metadata": {}})["metadata"]["resourceVersion"]

    def send_raw(self, data):
        """Puts bytes into the watch stream."""
        with self._changing():
            self._version += 1
            self._events.append((self._version, None, data))

    def end_watches(self):
        with self._changing():
            self._epoch += 1

    def fail(self, verb, fault, times=1, retry_after=None):
        """Spoils the next requests of `verb`.

        `fault` is an HTTP status, ("event", status) for an error within the stream, bytes for the
        body of a 200, "hangup" or "hang".
        """
        with self._changing():
            self._faults += [(verb, fault, retry_after)] * times

    def heal(self):
        with self._changing():
            self._faults.clear()

    def seen(self, verb):
        return [request for request in self.requests if request.verb == verb]

    def wait_for(self, verb, count=1, timeout=60):
        """Waits until `count` requests of `verb` have come, and returns the last of them."""
        with self._changed:
            if not self._changed.wait_for(lambda: len(self.seen(verb)) >= count, timeout):
                raise TimeoutError(f"no {verb} number {count} among {self.requests}")
            return self.seen(verb)[count - 1]

    @contextlib.contextmanager
    def _changing(self):
        with self._changed:
            yield
            self._changed.notify_all()

    def _record(self, kind, pod):
        self._version += 1
        pod = copy.deepcopy(pod)
        pod["metadata"]["resourceVersion"] = str(self._version)
        line = json.dumps({"type": kind, "object": pod}).encode() + b"\n"
        self._events.append((self._version, pod.get("spec", {}).get("nodeName"), line))
        return pod

    def _admit(self, request):
        """Logs the request, and returns its fault, its Retry-After and the current epoch."""
        with self._changing():
            self.requests.append(request)
            if self.token and request.authorization != f"Bearer {self.token}":
                return 401, None, self._epoch
            for index, (verb, fault, retry_after) in enumerate(self._faults):
                if verb == request.verb:
                    del self._faults[index]
                    return fault, retry_after, self._epoch
            return None, None, self._epoch

    def _page(self, node, query):
        with self._changed:
            pods = [pod for pod in self._pods.values() if pod["spec"]["nodeName"] == node]
            pods, version = self._pages.get(query.get("continue"), (pods, self._version))
            size = self.page_size or int(query.get("limit", len(pods)))
            metadata = {"resourceVersion": str(version)}
            if pods[size:]:
                metadata["continue"] = f"next+page/{len(self._pages)}=="
                self._pages[metadata["continue"]] = pods[size:], version
            return {"kind": "PodList", "metadata": metadata, "items": pods[:size]}

    def _stream(self, node, query, epoch):
        version = int(query["resourceVersion"])
        deadline = time.monotonic() + int(query.get("timeoutSeconds", 3600))
        if version < self._oldest and self._epoch == epoch:
            yield json.dumps({"type": "ERROR", "object": _status(410)}).encode() + b"\n"
            return
        while True:
            with self._changed:
                if self._closing or self._epoch != epoch or time.monotonic() >= deadline:
                    return
                fresh = [event for event in self._events if event[0] > version]
                version = self._version
                if not fresh:
                    self._changed.wait(deadline - time.monotonic())
            yield from (line for _, owner, line in fresh if owner in (node, None))


class _Server(ThreadingHTTPServer):
    def finish_request(self, request, client_address):
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Clients hang up and refuse certificates on purpose.
        with contextlib.suppress(OSError), self.tls.wrap_socket(request, server_side=True) as tls:
            self.connections.append(tls)
            super().finish_request(tls, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        api, url = self.server.api, urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        verb = "watch" if "watch" in query else "page" if "continue" in query else "list"
        verb = "node" if url.path.startswith("/api/v1/nodes/") else verb
        request = Request(verb, query, self.headers["Authorization"], time.monotonic())
        fault, retry_after, epoch = api._admit(request)
        field, _, node = query.get("fieldSelector", "").partition("=")
        if verb == "node":
            node = url.path.rpartition("/")[2]
        elif url.path != "/api/v1/pods":
            fault = 404
        elif field != "spec.nodeName" or (verb == "page" and "resourceVersion" in query):
            fault = 400
        if fault is not None:
            self._misbehave(fault, retry_after)
        elif verb == "node":
            metadata = {"name": node, "labels": api.node_labels}
            self._reply(200, [json.dumps({"kind": "Node", "metadata": metadata}).encode()])
        elif verb == "watch":
            self._reply(200, api._stream(node, query, epoch))
        else:
            self._reply(200, [json.dumps(api._page(node, query)).encode()])

    def _misbehave(self, fault, retry_after):
        api = self.server.api
        if isinstance(fault, int):
            self._reply(fault, [json.dumps(_status(fault)).encode()], retry_after)
        elif isinstance(fault, tuple):
            self._reply(200, [json.dumps({"type": "ERROR", "object": _status(fault[1])}).encode()])
        elif isinstance(fault, bytes):
            self._reply(200, [fault])
        else:
            self.close_connection = True
            # Half a reply, since libcurl itself retries on a kept connection that gave nothing.
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{")
            with api._changed:
                api._changed.wait_for(lambda: fault == "hangup" or api._closing)

    def _reply(self, code, chunks, retry_after=None):
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        if retry_after:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")
