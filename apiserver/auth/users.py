"""The names of users and groups that mean something to the server."""

from wherry.api.extensions import SIMULATORS_GROUP
from wherry.api.names import dns_label, dns_subdomain
from wherry.api.objects import Json, Key

from ..call import User

MASTERS = "system:masters"  # May do anything, whatever the roles say.
NODES_GROUP = "system:nodes"
AUTHENTICATED = "system:authenticated"
UNAUTHENTICATED = "system:unauthenticated"
ANONYMOUS = User("system:anonymous", (UNAUTHENTICATED,))
NODE_PREFIX = "system:node:"
CREDENTIAL_ID = "authentication.kubernetes.io/credential-id"


def account_user_name(account: Key) -> str:
    return f"system:serviceaccount:{account.namespace}:{account.name}"


def account_groups(account: Key) -> tuple[str, ...]:
    return ("system:serviceaccounts", f"system:serviceaccounts:{account.namespace}")


def account_named(user_name: str) -> Key | None:
    match user_name.split(":"):
        case ["system", "serviceaccount", namespace, name]:
            return None if dns_label(namespace) or dns_subdomain(name) else Key(namespace, name)
    return None


def signed_in(groups: tuple[str, ...]) -> tuple[str, ...]:
    known = AUTHENTICATED in groups or UNAUTHENTICATED in groups
    return groups if known else (*groups, AUTHENTICATED)


def node_of(user: User) -> str:
    """The name of the node whose kubelet this is. Empty for anyone else."""
    is_node = NODES_GROUP in user.groups and user.name.startswith(NODE_PREFIX)
    return user.name.removeprefix(NODE_PREFIX) if is_node else ""


def is_simulator(user: User) -> bool:
    return SIMULATORS_GROUP in user.groups and NODES_GROUP not in user.groups


def user_info(user: User) -> Json:
    """As reviews, signing requests and the audit log show a user."""
    extra = {key: list(values) for key, values in user.extra}
    fields = {"username": user.name, "uid": user.uid, "groups": list(user.groups), "extra": extra}
    return {name: value for name, value in fields.items() if value}
