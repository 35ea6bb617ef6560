"""`wherry apply`. It keeps the same records as kubectl, so the two can take turns on an object."""

from typing import Annotated

import typer

from wherry.api.errors import AlreadyExists, Conflict
from wherry.api.facts import type_name
from wherry.api.objects import Object, annotations_of, is_deleting
from wherry.api.selectors import field_term
from wherry.client.protocol import PatchStyle, WriteOptions
from wherry.failure import Failure

from .apply_server_side import DEFAULT_MANAGER, apply_on_server
from .command import verb
from .connection import Connection
from .flags import Files, Labels, Recursive, Validate
from .last_applied import LAST_APPLIED, remembered, remembering
from .problems import Problems
from .targets import Selection, Target, each_declared
from .terminal import warn
from .three_way import three_way_patch
from .writing import Writing

app = typer.Typer()

_ATTEMPTS = 5


@verb(app, "apply")
def apply(
    connection: Connection,
    writing: Writing,
    files: Files = None,
    recursive: Recursive = False,
    labels: Labels = "",
    server_side: Annotated[
        bool, typer.Option("--server-side", help="Let the server merge, and track who owns what.")
    ] = False,
    force_conflicts: Annotated[
        bool, typer.Option("--force-conflicts", help="Take fields that others own.")
    ] = False,
    validate: Validate = "strict",
    trace: Annotated[
        bool, typer.Option("--trace", help="Show all that follows, until it has come to rest.")
    ] = False,
) -> None:
    """Create or update objects from manifests.

    A field that you take out of a manifest is removed. Fields that others set are kept.

    Examples:
      wherry apply -f examples/hello.yaml
      wherry apply --trace -f examples/hello.yaml
      wherry apply -R -f manifests/ --dry-run=server
      cat web.json | wherry apply --server-side -f -
    """
    if not files:
        raise Failure("must specify -f, with a manifest or a folder of them")
    if force_conflicts and not server_side:
        raise Failure("--force-conflicts only works with --server-side")
    if server_side and not writing.sends:
        raise Failure(
            "--dry-run=client doesn't work with --server-side "
            "(did you mean --dry-run=server instead?)"
        )
    if trace and (writing.dry_run != "none" or writing.output):
        raise Failure("--trace cannot be used with --dry-run or --output")
    manager = DEFAULT_MANAGER if server_side else "kubectl-client-side-apply"
    options = writing.options(manager, validate)
    selection = Selection(files=files, recursive=recursive, labels=labels)
    results: list[Object] = []
    applied: list[Target] = []
    before = 0
    with Problems() as problems:
        for target in each_declared(connection, selection, problems):
            with problems.noted("" if server_side else f'applying "{target.source}"'):
                _check_named(target)
                if trace and not before:
                    before = _revision_now(connection, target)
                if server_side:
                    result = apply_on_server(connection.client, target, options, force_conflicts)
                    outcome = "serverside-applied"
                else:
                    result, outcome = _apply_here(connection, target, options, writing.sends)
                results.append(result)
                applied.append(target)
                if is_deleting(result):
                    name = target.key.name
                    warn(f"Detected changes to resource {name} which is currently being deleted.")
                if not writing.output:
                    writing.report(target, result, outcome)
        writing.report_together(results)
        if not results and not problems:
            raise Failure("no objects passed to apply")
    if trace:
        from .trace import follow_until_settled

        follow_until_settled(connection, applied, before)


def _revision_now(connection: Connection, target: Target) -> int:
    only = field_term("metadata.name", target.key.name)
    return connection.client.list(target.kind, namespace=target.key.namespace, fields=only).version


def _check_named(target: Target) -> None:
    if prefix := not target.key.name and target.thing["metadata"].get("generateName"):
        raise Failure(f"from {prefix}: cannot use generate name with apply")
    if not target.key.name:
        raise Failure(f'a {target.kind.name} in "{target.source}" has no metadata.name')


def _apply_here(
    connection: Connection, target: Target, options: WriteOptions, sends: bool
) -> tuple[Object, str]:
    """Tries again when another writer comes between our read and our write."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return _attempt(connection, target, options, sends)
        except (AlreadyExists, Conflict):
            continue
    return _attempt(connection, target, options, sends)


def _attempt(
    connection: Connection, target: Target, options: WriteOptions, sends: bool
) -> tuple[Object, str]:
    client, kind, wanted = connection.client, target.kind, remembering(target.thing)
    if (live := client.find(kind, target.key)) is None:
        # A manifest saved with `get -o yaml` has a version, which a new object may not.
        wanted["metadata"].pop("resourceVersion", None)
        return client.create(kind, wanted, **options) if sends else wanted, "created"
    if LAST_APPLIED not in annotations_of(live):
        warn(
            f"resource {kind.plural}/{target.key.name} is missing the {LAST_APPLIED} annotation "
            "which is required by wherry apply. The missing annotation will be patched "
            "automatically."
        )
    if not sends:  # Like kubectl, a dry run on the client compares nothing.
        return live, "configured"
    built_in = type_name(kind.api_version, kind.name)
    if not (patch := three_way_patch(remembered(live), wanted, dict(live), built_in)):
        return live, "unchanged"
    style: PatchStyle = "strategic" if built_in else "merge"
    return client.patch(kind, target.key, patch, style, **options), "configured"
