"""StatefulSets, DaemonSets, Jobs and CronJobs."""

from ..context import Setup
from . import cron_jobs, daemon_sets, jobs, stateful_sets
from .jobs import expiry, tracking

LOOPS: list[Setup] = [
    stateful_sets.setup,
    daemon_sets.setup,
    jobs.setup,
    tracking.setup,
    expiry.setup,
    cron_jobs.setup,
]
