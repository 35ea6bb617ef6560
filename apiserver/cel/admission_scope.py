"""The variables of an expression about a request: their types, and their values for one call."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from wherry.api.objects import Json

from ..call import Call
from ..target import Target
from .checker import Names
from .errors import CompileError
from .library.authorizer import Authorizer
from .program import Program, compile_program
from .types import BOOL, DYN, INT, STRING, Type, list_of, map_of, object_of


def _texts(names: str) -> dict[str, Type]:
    return dict.fromkeys(names.split(), STRING)


_KIND = object_of("kubernetes.GroupVersionKind", **_texts("group version kind"))
_RESOURCE = object_of("kubernetes.GroupVersionResource", **_texts("group version resource"))
_REQUEST = object_of(
    "kubernetes.AdmissionRequest",
    **_texts("subResource requestSubResource name namespace operation"),
    kind=_KIND,
    requestKind=_KIND,
    resource=_RESOURCE,
    requestResource=_RESOURCE,
    userInfo=object_of(
        "kubernetes.UserInfo",
        **_texts("username uid"),
        groups=list_of(STRING),
        extra=map_of(STRING, list_of(STRING)),
    ),
    dryRun=BOOL,
    options=DYN,
)
_NAMESPACE = object_of(
    "kubernetes.Namespace",
    metadata=object_of(
        "kubernetes.NamespaceMetadata",
        **_texts("name generateName namespace UID uid resourceVersion"),
        labels=map_of(STRING, STRING),
        annotations=map_of(STRING, STRING),
        creationTimestamp=DYN,
        deletionTimestamp=DYN,
        deletionGracePeriodSeconds=INT,
        generation=INT,
        finalizers=list_of(STRING),
    ),
    spec=object_of("kubernetes.NamespaceSpec", finalizers=list_of(STRING)),
    status=object_of("kubernetes.NamespaceStatus", phase=STRING, conditions=list_of(DYN)),
)
NAMES = {
    "object": DYN,
    "oldObject": DYN,
    "request": _REQUEST,
    "namespaceObject": _NAMESPACE,
    "authorizer": Type(Authorizer.cel_type),
}


def compile_as(text: str, names: Names, wanted: Sequence[Type] = ()) -> Program:
    """With `wanted`, its result must have one of those types. Raises CompileError."""
    try:
        program = compile_program(text, names)
    except CompileError as error:
        raise CompileError(f"compilation failed: {error}") from None
    if wanted and program.tree.type not in wanted:
        listed = " ".join(each.name for each in wanted)
        what = listed if len(wanted) == 1 else f"one of [{listed}]"
        raise CompileError(f"must evaluate to {what} but got {program.tree.type}")
    return program


@lru_cache(maxsize=1024)
def compile_condition(text: str, has_params: bool) -> Program:
    return compile_as(text, NAMES | {"params": DYN} if has_params else NAMES, [BOOL])


def values_for(call: Call, request: Json, new: Json | None, old: Json | None) -> dict[str, Any]:
    """`request` is the AdmissionRequest."""
    resource = request.get("resource", {})
    subject = Target(
        "",
        group=resource.get("group", ""),
        version="*",
        plural=resource.get("resource", ""),
        subresource=request.get("subResource", ""),
        namespace=request.get("namespace", ""),
        name=request.get("name", ""),
    )
    return {
        "object": new or None,
        "oldObject": old or None,
        "request": request,
        "namespaceObject": None,
        "authorizer": Authorizer(call.server.gate.decide_from_cache, call.user, subject),
    }
