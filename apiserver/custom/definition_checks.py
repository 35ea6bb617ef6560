"""Validation of a CustomResourceDefinition, apart from its schemas and what each version adds."""

from collections.abc import Callable, Iterator
from urllib.parse import urlsplit

from wherry.api.names import dns_1035_label, dns_subdomain
from wherry.api.objects import Json, annotations_of, dig, holds

from ..field_errors import invalid, not_allowed, not_supported, required
from ..kinds.checks import immutable, repeats
from ..webhooks.client_config import validate_client_config
from .extensions import kind_problems
from .schema_checks import schema_faults
from .structural import Faults
from .validation import Run
from .version_checks import column_faults, deprecation_faults, field_faults, scale_path_faults

APPROVAL = "api-approved.kubernetes.io"
REVIEW_VERSIONS = ("v1", "v1beta1")
ONE_STORAGE_VERSION = "must have exactly one version marked as storage version"
_APPROVAL_HELP = "see https://github.com/kubernetes/enhancements/pull/1111"


def validate(new: Json, old: Json | None) -> Faults:
    spec, name = new["spec"], new["metadata"].get("name")
    if name and name != f"{spec['names']['plural']}.{spec['group']}":
        yield invalid("metadata.name", name, 'must be spec.names.plural+"."+spec.group')
    if old is None or spec != old["spec"]:
        yield from _spec(spec)
    if old:
        fixed = ["group", "names.plural"]
        for path in ["scope", "names.kind", *fixed] if holds(old, "Established") else fixed:
            yield from immutable(dig(spec, path), dig(old["spec"], path), f"spec.{path}")
    yield from validate_status(new, old)
    if old is None or approval_of(new) != approval_of(old):
        yield from _approval(new)


def validate_status(new: Json, _: Json | None) -> Faults:
    yield from _names(new["status"]["acceptedNames"], "status.acceptedNames")
    stored, at = new["status"].get("storedVersions"), "status.storedVersions"
    if not stored:
        yield invalid(at, stored, "must have at least one stored version")
        return
    versions = new["spec"]["versions"] or ()
    for name in sorted({each["name"] for each in versions if each["storage"]} - set(stored)):
        yield invalid(at, stored, f"must have the storage version {name}")
    known = {version["name"] for version in versions}
    for index, name in enumerate(stored):
        if name not in known:
            why = (
                f"missing from spec.versions; {name} was previously a storage version, and must "
                "remain in spec.versions until a storage migration ensures no data remains "
                f"persisted in {name} and removes {name} from status.storedVersions"
            )
            yield invalid(f"{at}[{index}]", name, why)


def is_protected(group: str) -> bool:
    return f".{group}".endswith((".k8s.io", ".kubernetes.io"))


def is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return bool(parts.scheme and parts.netloc)


def approval_of(definition: Json) -> str:
    return annotations_of(definition).get(APPROVAL, "")


def _approval(definition: Json) -> Faults:
    if not is_protected(definition["spec"]["group"]):
        return
    at, text = f"metadata.annotations[{APPROVAL}]", approval_of(definition)
    need = f'protected groups must have approval annotation "{APPROVAL}"'
    if not text:
        yield required(at, f"{need}, {_APPROVAL_HELP}")
    elif not (text.startswith("unapproved") or is_url(text)):
        either = 'with either a URL or a reason starting with "unapproved"'
        yield invalid(at, text, f"{need} {either}, {_APPROVAL_HELP}")


def _spec(spec: Json) -> Faults:
    if not (group := spec["group"]):
        yield required("spec.group")
    elif problems := dns_subdomain(group):
        yield invalid("spec.group", group, ",".join(problems))
    elif "." not in group:
        yield invalid("spec.group", group, "should be a domain with at least one dot")
    if not spec["scope"]:
        yield required("spec.scope")
    elif spec["scope"] not in ("Cluster", "Namespaced"):
        yield not_supported("spec.scope", spec["scope"], ("Cluster", "Namespaced"))
    yield from _versions(spec["versions"] or [])
    for key in "plural", "singular", "kind", "listKind":
        if not spec["names"].get(key):
            yield required(f"spec.names.{key}")
    yield from _names(spec["names"], "spec.names")
    yield from _conversion(spec["conversion"])
    if spec.get("preserveUnknownFields"):
        why = "cannot set to true, set x-kubernetes-preserve-unknown-fields to true in "
        yield invalid("spec.preserveUnknownFields", True, why + "spec.versions[*].schema instead")


def _names(names: Json, at: str) -> Faults:
    for key in "plural", "singular":
        if names.get(key):
            yield from _label(names[key], f"{at}.{key}")
    for key in "kind", "listKind":
        if names.get(key) and (problems := kind_problems(names[key])):
            yield invalid(f"{at}.{key}", names[key], problems)
    for key in "shortNames", "categories":
        for index, name in enumerate(names.get(key, ())):
            yield from _label(name, f"{at}.{key}[{index}]")
    if names.get("kind") and names["kind"] == names.get("listKind"):
        yield invalid(f"{at}.listKind", names["kind"], "kind and listKind may not be the same")


def _label(name: str, at: str) -> Faults:
    if problems := dns_1035_label(name):
        yield invalid(at, name, ",".join(problems))


def _versions(versions: list[Json]) -> Faults:
    names = [version["name"] for version in versions]
    for index, version in enumerate(versions):
        yield from _label(version["name"], f"spec.versions[{index}].name")
        yield from deprecation_faults(version, f"spec.versions[{index}].deprecationWarning")
        if _schema_of(version) is None:
            yield required(f"spec.versions[{index}].schema.openAPIV3Schema")
    if len(set(names)) < len(names):
        yield invalid("spec.versions", names, "must contain unique version names")
    if sum(version["storage"] for version in versions) != 1:
        yield invalid("spec.versions", names, ONE_STORAGE_VERSION)
    if names and names[0]:
        yield from _label(names[0], "spec.version")

    run = Run()
    for sharing, at in _places(versions, "schema", "validation"):
        if (schema := _schema_of(sharing[0])) is not None:
            has_status = any(dig(each, "subresources.status") is not None for each in sharing)
            yield from schema_faults(schema, f"{at}.openAPIV3Schema", has_status, run)
    for key, check in _OF_EACH_VERSION.items():
        for sharing, at in _places(versions, key, key):
            for version in sharing:
                yield from check(version, at)


def _places(versions: list[Json], key: str, shared_key: str) -> Iterator[tuple[list[Json], str]]:
    """Kubernetes reports what all versions share under the path that its first API had for it."""
    if versions and all(version.get(key) == versions[0].get(key) for version in versions):
        yield versions, f"spec.{shared_key}"
    else:
        yield from (([each], f"spec.versions[{at}].{key}") for at, each in enumerate(versions))


def _schema_of(version: Json) -> Json | None:
    schema: Json | None = dig(version, "schema.openAPIV3Schema")
    return schema


def _conversion(conversion: Json) -> Faults:
    at, strategy = "spec.conversion", conversion.get("strategy")
    config = dig(conversion, "webhook.clientConfig")
    versions = dig(conversion, "webhook.conversionReviewVersions")
    config_at, versions_at = f"{at}.webhookClientConfig", f"{at}.conversionReviewVersions"
    if not strategy:
        yield required(f"{at}.strategy")
    elif strategy not in ("None", "Webhook"):
        yield not_supported(f"{at}.strategy", strategy, ("None", "Webhook"))
    if strategy != "Webhook":
        for given, here in (config is not None, config_at), (versions, versions_at):
            if given:
                yield not_allowed(here, "should not be set when strategy is not set to Webhook")
        return
    if config is None:
        yield required(config_at, "required when strategy is set to Webhook")
    else:
        yield from validate_client_config(config, config_at)
    if not versions:
        yield required(versions_at)
        return
    for index, version in repeats(versions):
        yield invalid(f"{versions_at}[{index}]", version, "duplicate version")
    for index, version in enumerate(versions):
        yield from _label(version, f"{versions_at}[{index}]")
    if not set(versions) & set(REVIEW_VERSIONS):
        yield invalid(versions_at, versions, "must include at least one of v1, v1beta1")


_OF_EACH_VERSION: dict[str, Callable[[Json, str], Faults]] = {
    "subresources": scale_path_faults,
    "additionalPrinterColumns": column_faults,
    "selectableFields": field_faults,
}
