"""One cluster serves every test, with the chart installed at its default security settings."""

import pytest

from cluster.cluster import run_cluster
from cluster.release import Release


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with run_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="session")
def release(cluster):
    installed = Release(cluster)
    installed.upgrade()
    installed.wait_for_rollout()
    return installed
