"""A stand-in for Polyaxon's API. It refuses what the real one would obey at the run's cost."""

import email
import gzip
import json
import re
import uuid

from support.scripted_server import Reply, ScriptedServer

PROJECT = r"/(?P<project>[-\w]+/[-\w.]+)/runs"
RUN = PROJECT + r"/(?P<uuid>\w{1,36})"
NAMESPACE = "ml-team"


class FakePolyaxon(ScriptedServer):
    """`check(name, value)` raises ValueError unless the polyaxon package's type accepts it."""

    def __init__(self, check, token, tls=None):
        super().__init__(tls)
        self.check, self.token = check, token
        self.runs, self.lineage, self.files = {}, {}, {}
        self.edition = "ce"

    def answer(self, request):
        if request.headers["Authorization"] != f"Token {self.token}":
            return Reply(401, {"detail": f"Invalid: {request.headers['Authorization']}"})
        if (request.method, request.path) == ("GET", "/api/v1/installation"):
            return Reply(body={"version": "2.18.0", "dist": self.edition})
        if found := re.fullmatch(r"/api/v1/orgs/default/runs/(\w+)", request.path):
            runs = [run for run in self.runs.values() if run["uuid"] == found[1]]
            if runs and self.edition == "ce" and request.method == "GET":
                return Reply(body=runs[0])
        routes = {
            f"POST /api/v1{PROJECT}": self._create,
            f"GET /api/v1{RUN}": lambda key, _: Reply(body=self.runs[key]),
            f"GET /api/v1{RUN}/lineage/artifacts": self._list_lineage,
            f"POST /api/v1{RUN}/lineage/artifacts": self._set_lineage,
            f"GET /streams/v1/{NAMESPACE}{RUN}/artifact": self._download,
            f"POST /streams/v1/{NAMESPACE}{RUN}/artifact": self._upload,
        }
        for pattern, handle in routes.items():
            found = re.fullmatch(pattern, f"{request.method} {request.path}", re.ASCII)
            if found and (len(found.groups()) == 1 or found.groups() in self.runs):
                try:
                    return handle(found.groups(), request)
                except (ValueError, KeyError) as error:
                    return Reply(400, {"detail": repr(error)})
        return Reply(404, {"detail": "Not found."})

    def _create(self, key, request):
        settings = {"namespace": NAMESPACE, "artifacts_store": {"name": "bucket"}}
        run = {"uuid": uuid.uuid4().hex, "status": "created", "settings": settings}
        run |= json.loads(request.body)
        self.check("run", run)
        self.runs[(*key, run["uuid"])] = run
        return Reply(201, run)

    def _list_lineage(self, key, _):
        results = list(self.lineage.get(key, {}).values())
        body = json.dumps({"count": len(results), "results": results}).encode()
        # Polyaxon compresses its lists, asked to or not.
        return Reply(body=gzip.compress(body), headers={"Content-Encoding": "gzip"})

    def _set_lineage(self, key, request):
        if request.headers.get_content_type() != "application/json":
            return Reply(415)
        body = json.loads(request.body)
        self.check("artifacts", body)
        for artifact in body["artifacts"]:
            if artifact["summary"] is None or not re.fullmatch(r"[-\w]{1,128}", artifact["name"]):
                raise ValueError("an artifact needs a summary and a plain name")
            self.lineage.setdefault(key, {})[artifact["name"], artifact.get("state")] = artifact
        return Reply(201)

    def _download(self, key, request):
        return Reply(body=self.files[key, request.query["path"]])

    def _upload(self, key, request):
        head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        form = email.message_from_bytes(head + request.body).get_payload()
        parts = {part.get_param("name", header="Content-Disposition"): part for part in form}
        options, file = json.loads(parts["json"].get_payload()), parts["upload_file"]
        if (
            options["untar"] is not False
            or not options["path"]
            or options["connection"] != "bucket"
        ):
            raise ValueError("this upload would delete other files, or go to another store")
        path = f"{options['path']}/{file.get_filename()}"
        if options["overwrite"] or (key, path) not in self.files:
            self.files[key, path] = file.get_payload(decode=True)
        return Reply(200)
