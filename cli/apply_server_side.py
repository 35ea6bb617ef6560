"""Server-side apply, and the move to it from client-side apply.

Fields that client-side apply wrote belong to another manager, which would keep them alive when
they leave the manifest. So the first server-side apply takes over that manager's fields.
"""

from collections.abc import Sequence

from wherry.api.errors import ApiError, Conflict
from wherry.api.objects import Json, Object, annotations_of
from wherry.client.blocking import BlockingClient
from wherry.client.protocol import WriteOptions
from wherry.failure import Failure

from .last_applied import LAST_APPLIED
from .targets import Target
from .terminal import warn

DEFAULT_MANAGER = "kubectl"
_ATTEMPTS = 5


def apply_on_server(
    client: BlockingClient, target: Target, options: WriteOptions, force: bool
) -> Object:
    def send() -> Object:
        forcing: WriteOptions = {**options, "force": force}
        return client.patch(target.kind, target.key, target.thing, "apply", **forcing)

    try:
        result = send()
    except Conflict as error:
        if not error.caused_by("FieldManagerConflict"):
            raise
        raise Failure(
            f"{error.message}\nOther managers own these fields. Take them with --force-conflicts, "
            "leave them out of the manifest, or give them the values that they have now."
        ) from error
    if options["dry_run"] or options["manager"] != DEFAULT_MANAGER or not _old_managers(result):
        return result
    try:
        _take_over(client, target, result)
        return send()  # Only now can it remove what has left the manifest.
    except ApiError as error:
        warn(f"failed to migrate {target} to server-side apply; the next apply retries: {error}")
        return result


def _take_over(client: BlockingClient, target: Target, live: Object) -> None:
    # The annotation gets an owner of its own and so stays, for a way back to client-side apply.
    annotation = {LAST_APPLIED: annotations_of(live)[LAST_APPLIED]}
    names = {key: value for key, value in target.key._asdict().items() if value}
    keeper = {
        "apiVersion": live["apiVersion"],
        "kind": live["kind"],
        "metadata": {**names, "annotations": annotation},
    }
    live = client.patch(target.kind, target.key, keeper, "apply", manager="kubectl-last-applied")
    for attempt in range(1, _ATTEMPTS + 1):
        fields = {
            "managedFields": taken_over(live),
            "resourceVersion": live["metadata"]["resourceVersion"],
        }
        steps = [{"op": "replace", "path": f"/metadata/{k}", "value": v} for k, v in fields.items()]
        try:
            client.patch(target.kind, target.key, steps, "json", manager=DEFAULT_MANAGER)
            return
        except Conflict:
            if attempt == _ATTEMPTS:
                raise
            live = client.get(target.kind, target.key)


def taken_over(live: Object) -> list[Json]:
    """The managed fields, with those of client-side apply given to server-side apply."""
    old = _old_managers(live)
    entries = [dict(each) for each in live["metadata"]["managedFields"] if each not in old]
    heirs = [e for e in entries if (e["manager"], e["operation"]) == (DEFAULT_MANAGER, "Apply")]
    if old and not heirs:
        heirs = [{**old[0], "manager": DEFAULT_MANAGER, "operation": "Apply"}]
        entries += heirs
    for each in old:
        if each["apiVersion"] == heirs[0]["apiVersion"]:
            heirs[0]["fieldsV1"] = _union(heirs[0]["fieldsV1"], each["fieldsV1"])
    return entries


def _old_managers(live: Object) -> Sequence[Json]:
    """Whoever wrote the annotation with a plain update was applying client-side."""
    return [
        each
        for each in live["metadata"].get("managedFields", ())
        if each["operation"] == "Update"
        and not each.get("subresource")
        and f"f:{LAST_APPLIED}" in each["fieldsV1"].get("f:metadata", {}).get("f:annotations", {})
    ]


def _union(one: Json, other: Json) -> Json:
    """In a set of fields, `{}` is a member with no children. One with children says `.`."""
    if bool(one) != bool(other):
        return {".": {}, **one, **other}
    return one | other | {key: _union(one[key], other[key]) for key in one.keys() & other.keys()}
