"""Runs in Polyaxon's venv: reads a run as JSON, and prints the custom resource made for it."""

import json
import sys

from kubernetes.client import ApiClient
from polyaxon import settings
from polyaxon._k8s.executor.executor import Executor
from polyaxon._operations.cleaner import get_cleaner_operation
from polyaxon._operations.notifier import get_notifier_operation
from polyaxon._schemas.agent import AgentConfig


def agent_config(namespace: str) -> AgentConfig:
    paths = {"hostPath": "/artifacts", "mountPath": "/artifacts"}
    store = {"name": "artifacts", "kind": "host_path", "schema": paths}
    connections = [{"name": "alerts", "kind": "webhook"}]
    return AgentConfig.read(
        {"namespace": namespace, "artifactsStore": store, "connections": connections}
    )


def own_operation(run: dict, agent: AgentConfig) -> dict:
    """A cleaner or a notifier, which Polyaxon itself starts for a run."""
    if run["kind"] == "cleaner":
        made = get_cleaner_operation(agent.artifacts_store, run["uuid"], "job")
    else:
        subject = (run["owner"], run["project"], run["uuid"], run["name"])
        made = get_notifier_operation("alerts", "webhook", *subject, {"type": "failed"})
    operation = json.loads(made.to_json())
    # The package leaves the kind out when it writes these, and needs it to read them.
    operation["component"]["run"]["kind"] = run["kind"]
    return operation


def user_operation(run: dict) -> dict:
    spec = {"container": run["container"]}
    if run["kind"] == "pytorchjob":
        spec = {"master": {"replicas": 1, **spec}, "worker": {"replicas": run["workers"], **spec}}
    return {"component": {"run": {"kind": run["kind"], **spec}}}


def main() -> None:
    run = json.load(sys.stdin)
    agent = agent_config(run["namespace"])
    settings.set_agent_config(agent)
    is_own = run["kind"] in ("cleaner", "notifier")
    operation = own_operation(run, agent) if is_own else user_operation(run)
    resource = Executor.make_and_convert(
        owner_name=run["owner"],
        project_name=run["project"],
        run_uuid=run["uuid"],
        run_name=run["name"],
        content=json.dumps({"version": 1.1, "kind": "operation", **operation}),
        default_auth=True,
    )
    json.dump(ApiClient().sanitize_for_serialization(resource), sys.stdout)


if __name__ == "__main__":
    main()
