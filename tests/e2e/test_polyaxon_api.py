"""publish and report --polyaxon, against a stand-in that uses the polyaxon package's own types.

RUNPROBE_TEST_POLYAXON_URL runs TestAnyServer against a real server instead. It creates runs in
RUNPROBE_TEST_POLYAXON_PROJECT (OWNER/PROJECT), with RUNPROBE_TEST_POLYAXON_TOKEN.
"""

import json
import os
import subprocess
import urllib.request
from pathlib import Path

import pytest

from e2e.server import fetch, free_addresses, program
from support.agent import clean_environment, report, runprobe
from support.certs import make_certs
from support.fake_polyaxon import NAMESPACE, FakePolyaxon
from support.made_runs import MadeRun, write_store
from support.paths import CHECKOUT, RUNPROBE
from support.scripted_server import Reply
from support.waiting import wait_for

REAL_URL = os.environ.get("RUNPROBE_TEST_POLYAXON_URL")
OWNER, PROJECT = os.environ.get("RUNPROBE_TEST_POLYAXON_PROJECT", "acme/vision").split("/")
TOKEN = os.environ.get("RUNPROBE_TEST_POLYAXON_TOKEN", "s3cret-token")
WITH_TOKEN = {"POLYAXON_AUTH_TOKEN": TOKEN}
MISTYPED = "5" * 32


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    command = [
        program("python", "polyaxon/bin"),
        "-I",
        Path(__file__).with_name("polyaxon_check.py"),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env={"HOME": home}, cwd=home, **pipes) as checker:

        def ask(name, value):
            print(json.dumps([name, value]), file=checker.stdin, flush=True)
            answer = json.loads(checker.stdout.readline())
            if "error" in answer:
                raise ValueError(answer["error"])
            return answer["result"]

        yield ask


@pytest.fixture
def server(check):
    with FakePolyaxon(check, TOKEN) as stand_in:
        yield stand_in


class Run:
    """A run in Polyaxon, and a store for its spans."""

    def __init__(self, url, store):
        self.url, self.store = url, store
        self.path = f"/{OWNER}/{PROJECT}/runs"
        created = {"name": "train", "managed_by": "user", "outputs": {"loss": 0.25}}
        self.id = json.loads(self._request(f"/api/v1{self.path}", body=created))["uuid"]
        self.path += f"/{self.id}"

    def _request(self, path, query=None, body=None):
        headers = {"Authorization": f"Token {TOKEN}", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        return fetch(urllib.request.Request(self.url + path, data, headers), query)

    def state(self):
        return json.loads(self._request(f"/api/v1{self.path}"))

    def lineage(self):
        return json.loads(self._request(f"/api/v1{self.path}/lineage/artifacts"))["results"]

    def diagnosis(self, partial):
        """A real server may queue the write."""

        def stored():
            summaries = (a["summary"] for a in self.lineage() if a["name"] == "runprobe-diagnosis")
            return next((summary for summary in summaries if summary["partial"] is partial), None)

        return wait_for(stored, "the diagnosis")

    def file(self, path):
        namespace = (self.state()["settings"] or {}).get("namespace", "polyaxon")
        query = {"path": path, "force": "true"}
        return self._request(f"/streams/v1/{namespace}{self.path}/artifact", query).decode()

    def windows(self, **options):
        return MadeRun(self.id, **{"owner": OWNER, "project": PROJECT} | options).windows()

    def record(self, **options):
        write_store(self.store, self.windows(**options))

    def arguments(self, command, name=None):
        return [command, name or self.id, "--store", self.store, "--polyaxon", self.url]

    def publish(self, *flags, name=None, status=0, env=WITH_TOKEN):
        done = runprobe(*self.arguments("publish", name), "--wait=0s", *flags, env=env)
        assert done.returncode == status, done.stderr
        assert TOKEN not in done.stdout + done.stderr
        return done

    def report(self):
        done = runprobe(*self.arguments("report"), "--format=json", env=WITH_TOKEN)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr


@pytest.fixture
def run(server, tmp_path):
    made = Run(REAL_URL or server.url, tmp_path)
    server.requests.clear()
    return made


class TestAnyServer:
    def test_publishing_again_replaces_the_diagnosis_and_nothing_else(self, run):
        before, windows = run.state(), run.windows()
        write_store(run.store, windows[:-1])
        assert "marked partial" in run.publish("--upload-html").stderr
        first_page = run.file("runprobe/report.html")
        run.diagnosis(partial=True)

        write_store(run.store, windows[-1:])
        assert run.publish("--upload-html").stderr == ""
        diagnosis, expected = run.diagnosis(partial=False), report(run.id, run.store)
        assert diagnosis["findings"] == expected["findings"]
        assert diagnosis["findings"][0]["kind"] == "cpu_throttled"
        for key in ("totals", "wall", "steps"):
            assert diagnosis[key] == expected[key]
        assert sorted((a["name"], a["kind"], a.get("path")) for a in run.lineage()) == [
            ("runprobe-diagnosis", "analysis", None),
            ("runprobe-report", "html", "runprobe/report.html"),
        ]
        page = runprobe(*run.arguments("report"), "--format=html", env=WITH_TOKEN).stdout
        assert first_page != run.file("runprobe/report.html") == page
        assert all(run.state()[key] == before[key] for key in ("status", "outputs", "name"))

    def test_a_replica_that_never_reported_makes_it_partial(self, run):
        write_store(run.store, run.windows()[::2])
        run.publish()
        assert run.diagnosis(partial=True)["coverage"]["replicas_observed"] == 1

    def test_it_waits_for_the_last_spans(self, run):
        command = [RUNPROBE, *run.arguments("publish")]
        environment = clean_environment(WITH_TOKEN)
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as child:
            assert "waiting up to 2m" in child.stderr.readline()
            run.record()
            assert child.wait(120) == 0
        assert run.diagnosis(partial=False)

    def test_the_wait_is_bounded(self, run):
        run.publish("--wait=300ms", status=1)
        assert run.lineage() == []
        run.record(ended=False)
        run.publish("--wait=300ms")
        assert run.diagnosis(partial=True)

    def test_a_mistyped_uuid_is_not_waited_for(self, run):
        refusal = run.publish(
            "--wait=1h", name=f"{OWNER}.{PROJECT}.runs.{MISTYPED}", status=1
        ).stderr
        assert f"{run.url} has no run" in refusal and "waiting" not in refusal

    def test_a_pod_of_another_namespace_cannot_block_it(self, run):
        run.record(namespace=run.state()["settings"]["namespace"])
        expected = report(run.id, run.store)
        run.record(namespace="intruder", ended=False)
        assert "its own namespace" in run.publish(name=f"{run.url}/ui{run.path}/").stderr
        assert run.diagnosis(partial=False)["totals"] == expected["totals"]

    def test_a_dry_run_writes_nothing(self, run):
        run.record()
        upload, attach = run.publish("--dry-run", "--upload-html").stdout.split("POST ")[1:]
        assert '"untar": false' in upload
        url, body = attach.split("\n", 1)
        assert url == f"{run.url}/api/v1{run.path}/lineage/artifacts"
        assert json.loads(body)["artifacts"][0]["name"] == "runprobe-diagnosis"
        assert run.lineage() == []

    def test_a_run_that_moved_is_named_by_its_url(self, run):
        run.record(project="no-such-project")
        assert "another project" in run.publish(status=1).stderr
        run.publish(name=f"{run.url}/ui{run.path}/")
        assert run.diagnosis(partial=False)

    def test_a_report_has_the_runs_status(self, run):
        run.record()
        made, _ = run.report()
        assert made["polyaxon"] == {"status": run.state()["status"], "pipeline": None}
        assert made["links"] == {"polyaxon": f"{run.url}/ui{run.path}/"}


class TestStandIn:
    __test__ = not REAL_URL

    def test_the_packages_types_refuse_a_wrong_body(self, check):
        for wrong in ({"kind": "diagnosis"}, {"isinput": False}, {"summary": "text"}):
            with pytest.raises(ValueError):
                check("artifacts", {"artifacts": [{"name": "a", **wrong}]})

    def test_a_recorded_run_takes_three_requests(self, server, run):
        run.record()
        run.publish("--dry-run", "--upload-html")
        run.publish("--upload-html")
        assert [(request.method, request.path) for request in server.requests] == [
            ("GET", f"/api/v1{run.path}"),
            ("GET", f"/api/v1{run.path}"),
            ("POST", f"/streams/v1/{NAMESPACE}{run.path}/artifact"),
            ("POST", f"/api/v1{run.path}/lineage/artifacts"),
        ]

    @pytest.mark.parametrize("field", ["owner", "project"])
    @pytest.mark.parametrize("name", ["..", "a/b", "a?b", "a#b", "%2e%2e", "a b", "é", "a" * 200])
    def test_a_workloads_names_cannot_steer_the_path(self, server, run, field, name):
        run.record(**{field: name})
        assert f"cannot be a Polyaxon {field}" in run.publish(status=1).stderr
        assert server.requests == []

    def test_nor_can_the_servers_namespace(self, server, run):
        run.record()
        server.runs[f"{OWNER}/{PROJECT}", run.id]["settings"]["namespace"] = "../../api/v1"
        assert "cannot be a Polyaxon namespace" in run.publish("--upload-html", status=1).stderr
        assert [request.method for request in server.requests] == ["GET"]

    def test_only_community_edition_can_disown_a_bare_uuid(self, server, run):
        assert "check the uuid" in run.publish("--wait=1h", name=MISTYPED, status=1).stderr
        server.script = [None, Reply(404, b"<h1>Not Found</h1>")]
        assert "waiting up to" in run.publish("--wait=50ms", status=1).stderr
        server.edition = "ee"
        assert "waiting up to" in run.publish("--wait=50ms", status=1).stderr

    def test_pods_of_other_namespaces_alone_are_not_published(self, server, run):
        run.record(namespace="one")
        run.record(namespace="another")
        run.publish(status=1)
        assert run.lineage() == []
        run.publish("--namespace=one")

    def test_a_run_is_not_chosen_by_its_name(self, server, run):
        run.record()
        assert "uuid or URL" in run.publish(name="train", status=2).stderr

    def test_the_token_can_come_from_a_file(self, run, tmp_path):
        run.record()
        wrong = {"POLYAXON_AUTH_TOKEN": f"{TOKEN}-old"}
        assert "refused access (HTTP 401)" in run.publish(status=1, env=wrong).stderr
        (tmp_path / "token").write_text(f"{TOKEN}\n")
        run.publish("--polyaxon-token-file", tmp_path / "token", env=wrong)

    def test_a_private_ca(self, check, server, run, tmp_path):
        run.record()
        certs = make_certs(tmp_path / "certs")
        with FakePolyaxon(check, TOKEN, certs.server_context()) as secure:
            secure.runs, run.url = server.runs, secure.url
            assert "certificate" in run.publish(status=1).stderr
            run.publish("--polyaxon-ca-file", certs.ca)
            assert secure.lineage

    def test_busy_and_failing_servers_are_retried(self, server, run):
        run.record()
        server.script = [Reply(429, headers={"Retry-After": 1}), None, Reply(503), Reply(500)]
        run.publish()
        assert len(server.requests) == 5
        assert run.diagnosis(partial=False)

    def test_a_failed_upload_is_not_linked(self, server, run):
        run.record()
        server.script = [None, *[Reply(502)] * 5]
        assert "HTTP 502" in run.publish("--upload-html", status=1).stderr
        assert len(server.requests) == 6

    def test_a_login_page_is_not_success(self, server, run):
        run.record()
        server.script = [Reply(200, b"<html>Sign in</html>")] * 2
        assert "is not the run" in run.publish(status=1).stderr

    def test_a_report_has_the_parent_pipeline(self, check, server, run):
        run.record()
        state = server.runs[f"{OWNER}/{PROJECT}", run.id]
        state["pipeline"] = {"uuid": "a" * 32, "name": "sweep", "kind": "matrix"}
        check("run", state)
        assert run.report()[0]["polyaxon"]["pipeline"] == state["pipeline"]

    @pytest.mark.parametrize("status", [401, 404, 429, 503, None])
    def test_a_report_does_without_the_server(self, server, run, status):
        run.record()
        server.script = [Reply(status)]
        run.url = run.url if status else f"http://{free_addresses(1)[0]}"
        made, warning = run.report()
        assert "polyaxon" not in made
        assert made["totals"] == report(run.id, run.store)["totals"]
        assert "lacks the run's status" in warning

    def test_the_hook_publishes_the_run_that_ended(self, check, run):
        given = {"component": (CHECKOUT / "deploy/polyaxon-hook.yaml").read_text()}
        given |= {"hook": {"trigger": "done", "hubRef": "runprobe-publish"}}
        container = check("hook", given | {"uuid": run.id, "owner": OWNER, "project": PROJECT})
        assert container["command"] == ["runprobe"]
        assert {"POLYAXON_HOST", "RUNPROBE_POLYAXON_TOKEN"} <= {e["name"] for e in container["env"]}
        arguments = [
            f"--store={run.store}"
            if word.startswith("--jaeger=")
            else word.replace("$(POLYAXON_HOST)", run.url)
            for word in container["args"]
        ]
        run.record(namespace=NAMESPACE)
        run.record(namespace="intruder")
        done = runprobe(*arguments, env={"RUNPROBE_POLYAXON_TOKEN": TOKEN})
        assert done.returncode == 0, done.stderr
        assert run.diagnosis(partial=False)
