"""The admission steps that belong to access control, in their order."""

from .escalation import bindings_within_own_rights, roles_within_own_rights
from .node_restriction import restrict_leases, restrict_nodes, restrict_pods, restrict_tokens
from .signing_admission import may_approve, may_sign, restrict_subject, stamp_requester

MUTATING = [stamp_requester]
VALIDATING = [
    restrict_nodes,
    restrict_leases,
    restrict_pods,
    restrict_tokens,
    roles_within_own_rights,
    bindings_within_own_rights,
    restrict_subject,
    may_approve,
    may_sign,
]
