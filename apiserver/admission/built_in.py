"""The admission steps that are always on, in the order in which they run."""

from ..aggregation.api_service import warn_of_built_in_version
from .gated_fields import warn_of_gated_fields
from .namespaces import keep_system_namespaces, need_live_namespace
from .priority import resolve_priority
from .service_accounts import use_service_account
from .step import Step
from .taints import taint_new_node, tolerate_brief_outages

# The namespace comes first: where it is missing, all else that a write needs is missing too.
MUTATING: list[Step] = [
    need_live_namespace,
    warn_of_gated_fields,  # Before the token volume, which it would search for nothing.
    use_service_account,
    taint_new_node,
    resolve_priority,
    tolerate_brief_outages,
]
VALIDATING: list[Step] = [keep_system_namespaces, warn_of_built_in_version]
