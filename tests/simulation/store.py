"""An API server in memory, with the real defaults, validation, patches and deletion."""

from collections import defaultdict

from wherry.api import kinds
from wherry.api.errors import already_exists, not_found
from wherry.api.objects import Key, clone, decode, key_of
from wherry.apiserver import metadata
from wherry.apiserver.deletion import is_released, marked
from wherry.apiserver.field_errors import refusal
from wherry.apiserver.kinds import RESOURCES, storage, teams, workloads
from wherry.apiserver.kinds.pod_binding import bind
from wherry.apiserver.kinds.teams.eviction import spend
from wherry.apiserver.options import delete_options
from wherry.apiserver.parts import confined
from wherry.apiserver.schema.conform import conform
from wherry.apiserver.schema.model import builtin_schema
from wherry.apiserver.schema.patches import patched
from wherry.rules.budgets import covering
from wherry.rules.pods import is_alive, phase

from . import clock

SERVED = {
    each.kind.plural: each
    for each in (*RESOURCES, *workloads.RESOURCES, *storage.RESOURCES, *teams.RESOURCES)
    if each.kind.plural != "events"
}


class Store:
    def __init__(self):
        self.revision = 1
        self.objects = defaultdict(dict)  # By plural, then by key.
        self.history = defaultdict(list)  # By plural: the revision, time, type and object.
        self.listeners = []  # Each gets the old and the new object of every change.

    def all(self, kind):
        return list(self.objects[kind.plural].values())

    def find(self, kind, key):
        return self.objects[kind.plural].get(key)

    def get(self, kind, key):
        if (found := self.find(kind, key)) is None:
            raise not_found(kind, key.name)
        return found

    def create(self, kind, sent):
        resource = SERVED[kind.plural]
        new = confined(resource, None, _conformed(kind, sent), None)
        given = new["metadata"]
        given["name"] = given.get("name") or metadata.generated_name(given["generateName"])
        if self.find(kind, key_of(new)):
            raise already_exists(kind, given["name"])
        metadata.begin_life(new, clock.now())
        given["uid"] = f"uid-{self.revision}"
        return self._admit(resource, None, None, new)

    def replace(self, kind, key, sent, subresource=""):
        resource, old, new = SERVED[kind.plural], self.get(kind, key), _conformed(kind, sent)
        given = new["metadata"]
        metadata.check_preconditions(kind, old, given.get("uid"), given.get("resourceVersion"))
        part = resource.subresource[subresource] if subresource else None
        new = confined(resource, part, new, clone(old))
        assert not list(metadata.carry_over(new, old))
        return self._admit(resource, part, old, new)

    def patch(self, kind, key, data, content_type, subresource=""):
        schema = builtin_schema(kind.api_version, kind.name)
        new = patched(schema, self.get(kind, key), data, content_type, None)
        return self.replace(kind, key, new, subresource)

    def edit(self, kind, key, change):
        """As the server's own subresources do: with no further checks."""
        old = self.get(kind, key)
        change(new := clone(old))
        return self._commit(SERVED[kind.plural], old, new)

    def delete(self, kind, key, **given):
        resource, old, options = SERVED[kind.plural], self.get(kind, key), delete_options(given)
        metadata.check_preconditions(kind, old, options.uid, options.version)
        return self._commit(resource, old, marked(resource, old, options, clock.now()))

    def bind(self, key, binding):
        return self.edit(kinds.PODS, key, lambda pod: bind(pod, binding, clock.now()))

    def evict(self, key):
        pod = self.get(kinds.PODS, key)
        if is_alive(pod) and phase(pod) != "Pending":
            for budget in covering(self.all(kinds.POD_DISRUPTION_BUDGETS), pod):
                self.edit(
                    kinds.POD_DISRUPTION_BUDGETS,
                    key_of(budget),
                    lambda b: spend(b, pod, clock.now()),
                )
        return self.delete(kinds.PODS, key)

    def _admit(self, resource, part, old, new):
        resource.default(new)
        (part or resource).prepare(new, old)
        if not part:
            metadata.count_generation(resource, new, old)
        if faults := list((part or resource).validate(new, old)):
            raise refusal(resource.kind, new["metadata"]["name"], faults)
        return self._commit(resource, old, new)

    def _commit(self, resource, old, new):
        if new == old:
            return old
        self.revision += 1
        new["metadata"]["resourceVersion"] = str(self.revision)
        plural, gone = resource.kind.plural, is_released(resource, new)
        if gone:
            del self.objects[plural][key_of(new)]
        else:
            self.objects[plural][key_of(new)] = new
        event = "DELETED" if gone else "MODIFIED" if old else "ADDED"
        self.history[plural].append((self.revision, clock.seconds(), event, new))
        for listener in list(self.listeners):
            listener(old, None if gone else new)
        return new

    def serve(self, request):
        """The answer to one of a client's requests."""
        steps = request.path.split("/")[1:]
        if steps == ["apis"]:
            versions = [{"groupVersion": each} for each in ("apps/v1", "batch/v1")]
            return {"groups": [{"versions": [each]} for each in versions]}
        split = 2 if steps[0] == "api" else 3
        version, steps = "/".join(steps[1:split]), steps[split:]
        if not steps:
            return {"resources": _discovered(version)}
        namespace = ""
        if steps[0] == "namespaces" and len(steps) > 2:
            _, namespace, *steps = steps
        plural, name, subresource = [*steps, "", ""][:3]
        return self._act(request, SERVED[plural].kind, Key(namespace, name), subresource)

    def _act(self, request, kind, key, subresource):
        match request.method:
            case "GET" if key.name:
                return self.get(kind, key)
            case "GET":
                return {"metadata": {"resourceVersion": self.revision}, "items": self.all(kind)}
            case "POST" if subresource == "binding":
                return self.bind(key, decode(request.body))
            case "POST":
                return self.create(kind, decode(request.body))
            case "PUT":
                return self.replace(kind, key, decode(request.body), subresource)
            case "PATCH":
                return self.patch(
                    kind, key, request.body, request.headers["content-type"], subresource
                )
        options = conform(builtin_schema("v1", "DeleteOptions"), decode(request.body), [])
        return self.delete(kind, key, **options)


def _conformed(kind, sent):
    thing = conform(builtin_schema(kind.api_version, kind.name), sent, [])
    return thing | {"apiVersion": kind.api_version, "kind": kind.name}


def _discovered(version):
    return [
        {
            "name": plural,
            "kind": each.kind.name,
            "namespaced": each.kind.namespaced,
            "verbs": each.verbs,
        }
        for plural, each in SERVED.items()
        if each.kind.api_version == version
    ]
