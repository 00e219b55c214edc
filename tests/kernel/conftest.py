import pytest

from support.guest import GUEST
from support.node import MANY_PODS, run_node


def pytest_collection_modifyitems(config, items):
    """Leaves out what this machine must not or cannot run; `make test-vm` runs the guests' part."""
    elsewhere = "host_only" if GUEST else "guest_only"
    config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker(elsewhere)])
    items[:] = [item for item in items if not item.get_closest_marker(elsewhere)]


@pytest.fixture(scope="session", params=["pod"] if GUEST else ["pod", "root"])
def shared_node(request, tmp_path_factory):
    """One agent for many tests: with a pod's namespaces and capabilities, then as plain root."""
    directory = tmp_path_factory.mktemp("node")
    env = MANY_PODS | {"RUNPROBE_EVENTS_STUCK": "3s"}
    with run_node(directory, as_pod=request.param == "pod", env=env) as node:
        assert " is off" not in node.agent.log
        yield node


@pytest.fixture
def node(shared_node):
    yield shared_node
    shared_node.clear()


@pytest.fixture(scope="module")
def pod_node(tmp_path_factory):
    """An agent with a pod's namespaces and capabilities, whose pods outweigh other tests'."""
    env = MANY_PODS | {"RUNPROBE_EVENTS_STUCK": "3s"}
    with run_node(tmp_path_factory.mktemp("node"), env=env) as node:
        assert " is off" not in node.agent.log
        node.root.set_cpu_weight(100)
        yield node


@pytest.fixture
def tolerance():
    """For times. Emulation stretches them."""
    return 0.2 if GUEST else 0.1
