"""The workloads other than Deployments and ReplicaSets."""

from typing import Any

from ...resource import Resource
from .controller_revision import CONTROLLER_REVISION
from .cron_job import CRON_JOB
from .daemon_set import DAEMON_SET
from .job import JOB
from .pod_template import POD_TEMPLATE
from .replication_controller import REPLICATION_CONTROLLER
from .stateful_set import STATEFUL_SET

RESOURCES: list[Resource[Any]] = [
    POD_TEMPLATE,
    REPLICATION_CONTROLLER,
    CONTROLLER_REVISION,
    DAEMON_SET,
    STATEFUL_SET,
    CRON_JOB,
    JOB,
]
