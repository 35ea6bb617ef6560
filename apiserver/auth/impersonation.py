"""Reads the `Impersonate-*` headers: whom the caller would be, and which rights that takes."""

from collections.abc import Sequence
from urllib.parse import unquote

from wherry.api.errors import BadRequest

from ..call import User
from ..target import Target
from .users import ANONYMOUS, UNAUTHENTICATED, account_groups, account_named, signed_in

IMPERSONATE_PREFIX = b"impersonate-"
_AUTHENTICATION = "authentication.k8s.io"


def impersonation(headers: Sequence[tuple[bytes, bytes]]) -> tuple[User | None, list[Target]]:
    """The user is None if the headers name nobody."""
    given = _by_suffix(headers)
    name, uid = given.get("user", [""])[0], given.get("uid", [""])[0]
    groups = tuple(given.get("group", ()))
    extra = tuple(
        (unquote(suffix.removeprefix("extra-")), tuple(values))
        for suffix, values in given.items()
        if suffix.startswith("extra-")
    )
    if not name:
        if groups or uid or extra:
            raise BadRequest(
                "requested a group, UID or extra without impersonating a user: "
                "set the header Impersonate-User too"
            )
        return None, []

    account = account_named(name)
    needed = [_right("serviceaccounts", *account) if account else _right("users", "", name)]
    needed += [_right("groups", "", group) for group in groups]
    needed += [
        _right("userextras", "", value, _AUTHENTICATION, key)
        for key, values in extra
        for value in values
    ]
    needed += [_right("uids", "", uid, _AUTHENTICATION)] if uid else []

    if account and not groups:
        groups = account_groups(account)
    if name == ANONYMOUS.name and UNAUTHENTICATED not in groups:
        groups = (*groups, UNAUTHENTICATED)
    return User(name, signed_in(groups), uid, extra), needed


def _by_suffix(headers: Sequence[tuple[bytes, bytes]]) -> dict[str, list[str]]:
    given: dict[str, list[str]] = {}
    for name, value in headers:
        suffix = name.removeprefix(IMPERSONATE_PREFIX).decode("latin-1")
        try:
            given.setdefault(suffix, []).append(value.decode().strip(" \t"))
        except UnicodeDecodeError as error:
            raise BadRequest(f"the header Impersonate-{suffix.title()} is not UTF-8") from error
    return given


def _right(plural: str, namespace: str, name: str, group: str = "", part: str = "") -> Target:
    return Target(
        "impersonate", group=group, plural=plural, subresource=part, namespace=namespace, name=name
    )
