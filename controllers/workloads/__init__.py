"""StatefulSets, DaemonSets, Jobs and CronJobs."""

from ..context import Setup

LOOPS: list[Setup] = []
