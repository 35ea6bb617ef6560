"""Where things are in etcd. Stored data must open in every later release, so this is fixed."""

from wherry.api.objects import Key

from ..resource import Claim

OBJECTS = "/wherry/objects/"
DELETED_BY = "/wherry/deleted-by"  # A delete has no value, so its transaction puts the writer here.
EPOCH = "/wherry/epoch"  # Rewritten to make sure that no write that is still on its way happens.
OWNER = "/wherry/owner"  # In an outside etcd: which cluster it belongs to.


def object_key(resource: str, key: Key) -> str:
    """`/wherry/objects/deployments.apps/default/web`, or `/wherry/objects/nodes/node-1`."""
    return f"{OBJECTS}{resource}/{key}"


def parse_object_key(text: str) -> tuple[str, Key] | None:
    if not text.startswith(OBJECTS):
        return None
    resource, _, rest = text.removeprefix(OBJECTS).partition("/")
    namespace, _, name = rest.rpartition("/")
    return resource, Key(namespace, name)


def claim_key(claim: Claim) -> str:
    return f"/wherry/claims/{claim.pool}/{claim.value}"


def term_key(lease: Key) -> str:
    """Rewritten only when the Lease is won or given up, so its revision is the leader's term."""
    return f"/wherry/terms/{lease}"
