import pytest
from support.clients import Program

from wherry.testing.namespaces import scratch_namespace


@pytest.fixture
def namespace(cluster):
    with scratch_namespace(cluster.client) as name:
        yield name


@pytest.fixture
def run(kubectl, cluster, namespace, tmp_path):
    return Program(kubectl, cluster, namespace, tmp_path)
