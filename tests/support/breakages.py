"""Ways to break a cluster, each with what `wherry why` must say of it.

Each is a function that creates its objects, all named after it, in the namespace that it is given.
"""

import json
import sys
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from wherry.api import kinds
from wherry.api.errors import NotFound
from wherry.api.kinds import PERSISTENT_VOLUME_CLAIMS as CLAIMS
from wherry.api.objects import Key, dig, key_of
from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually

from .commands import run_wherry
from .kubelet import IMAGE

PASSWORD = "correct-horse-battery"
HOLD = "example.com/clean-up"
OFTEN = {"periodSeconds": 1, "failureThreshold": 2}
PORTS = [{"name": "http", "containerPort": 8080}]


class Breakage(NamedTuple):
    make: object
    subject: str  # The arguments of `why`, where {} is the name.
    cause: str
    words: tuple  # Each must be in the finding.
    alone: bool  # It needs a namespace of its own.


BREAKAGES = {}


def breaks(subject, cause, *words, alone=False):
    def register(make):
        subjects = subject if "/" in subject else f"{subject}/{{}}"
        BREAKAGES[make.__name__.replace("_", "-")] = Breakage(make, subjects, cause, words, alone)
        return make

    return register


class Site:
    """Where one breakage is made."""

    def __init__(self, client, namespace, name, undo):
        self.client, self.namespace, self.name, self._undo = client, namespace, name, undo
        self.labels, self.later = {"app": name}, []

    def make(self, kind, name=None, metadata=None, **fields):
        meta = {"name": name or self.name, **(metadata or {})}
        meta |= {"namespace": self.namespace} if kind.namespaced else {}
        thing = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": meta, **fields}
        made = self.client.create(kind, thing)
        if not kind.namespaced:
            self.undo(self.client.delete, kind, key_of(made))
        if "finalizers" in meta:
            self.undo(self.client.patch, kind, key_of(made), {"metadata": {"finalizers": None}})
        return made

    def undo(self, action, *arguments):
        def attempt():
            with suppress(NotFound):
                action(*arguments)

        self._undo.callback(attempt)

    def template(self, script=None, main=None, **spec):
        container = {"name": "app", "image": IMAGE, **(main or {})}
        container |= {"command": ["sh", "-c", script]} if script else {}
        spec = {"containers": [container], "terminationGracePeriodSeconds": 1, **spec}
        return {"metadata": {"labels": self.labels}, "spec": spec}

    def pod(self, script=None, main=None, name=None, **spec):
        template = self.template(script, main, **spec)
        template["metadata"] = {"labels": {"app": name or self.name}}
        return self.make(kinds.PODS, name, **template)

    def deploy(self, script=None, main=None, kind=kinds.DEPLOYMENTS, more=None, **spec):
        template = self.template(script, main, **spec)
        selector = {"matchLabels": self.labels}
        return self.make(kind, spec={"selector": selector, "template": template, **(more or {})})

    def service(self, app=None, target=8080):
        ports = [{"port": 80, "targetPort": target}]
        self.make(kinds.SERVICES, spec={"selector": {"app": app or self.name}, "ports": ports})

    def ingress(self, service, port=80, **spec):
        backend = {"service": {"name": service, "port": {"number": port}}}
        paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
        rules = [{"host": f"{self.name}.{self.namespace}.localhost", "http": {"paths": paths}}]
        self.make(kinds.INGRESSES, spec={"rules": rules, **spec})

    def claim(self, **spec):
        size = {"requests": {"storage": "1Mi"}}
        spec = {"accessModes": ["ReadWriteOnce"], "resources": size, **spec}
        return self.make(CLAIMS, spec=spec)

    def autoscale(self):
        target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": self.name}
        self.make(
            kinds.HORIZONTAL_POD_AUTOSCALERS, spec={"scaleTargetRef": target, "maxReplicas": 3}
        )

    def when(self, kind, field, action):
        """A second step, for once all the first ones are made and this field is set."""
        key = Key(self.namespace, self.name)
        self.later.append((lambda: dig(self.client.get(kind, key), field), lambda: action(key)))


@contextmanager
def broken(client, names):
    """Makes them all at once, and gives the namespace of each. `web` is a healthy pod."""
    with ExitStack() as undo:
        shared, sites = undo.enter_context(scratch_namespace(client)), []
        Site(client, shared, "web", undo).pod(main={"ports": PORTS})
        for name in names:
            alone = BREAKAGES[name].alone
            namespace = undo.enter_context(scratch_namespace(client)) if alone else shared
            sites.append(Site(client, namespace, name, undo))
            BREAKAGES[name].make(sites[-1])
        for site in sites:
            for is_due, action in site.later:
                eventually(is_due, 120)
                action()
        yield {"web": shared} | {site.name: site.namespace for site in sites}


def why(kubeconfig, namespace, *words):
    return run_wherry("why", *words, "-n", namespace, "--kubeconfig", kubeconfig)


def named(kubeconfig, namespace, name, seconds=90):
    """The finding that names the breakage's cause, once there is one."""
    _, subject, cause, words, _ = BREAKAGES[name]
    arguments = subject.replace("{}", name).replace("NAMESPACE", namespace).split()

    def found():
        said = why(kubeconfig, namespace, *arguments, "-o", "json")
        assert said.out, said.err
        [report] = json.loads(said.out)["reports"]
        first = next(iter(report["findings"]), {})
        text = json.dumps(first, ensure_ascii=False).replace('\\"', '"')
        assert (first.get("cause"), said.code) == (cause, 3), said.out
        assert [word for word in words if word not in text] == [], said.out
        return first

    finding = eventually(found, seconds)
    sys.stdout.write(why(kubeconfig, namespace, *arguments).out)  # For `pytest -rP`.
    return finding


def mounting(**source):
    mounts = [{"name": "data", "mountPath": "/data"}]
    return {"main": {"volumeMounts": mounts}, "volumes": [{"name": "data", **source}]}


def requesting(**amounts):
    return {"resources": {"requests": amounts}}


def variable(**source):
    return {"env": [{"name": "VALUE", "valueFrom": source}]}


# Pods that get no node.


@breaks("deployment", "no-room", "all 3 have too little free cpu", "needs 900, has", "node-1")
def too_large(site):
    site.deploy(main=requesting(cpu="900"), more={"replicas": 3})


@breaks("deployment", "node-selector", "disk=ssd (has no such label)", "label node")
def picky(site):
    site.deploy(nodeSelector={"disk": "ssd"})


@breaks("deployment", "anti-affinity", "stay away from", "preferred")
def unsociable(site):
    term = {"labelSelector": {"matchLabels": site.labels}, "topologyKey": "kubernetes.io/os"}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    site.deploy(affinity=apart, more={"replicas": 2})


@breaks("pod", "scheduling-gate", "example.com/approval")
def gated(site):
    site.pod(schedulingGates=[{"name": "example.com/approval"}])


@breaks("deployment", "unknown-scheduler", '"volcano"')
def other_scheduler(site):
    site.deploy(schedulerName="volcano")


@breaks("pod", "rejected-by-node", "OutOfcpu")
def forced_in(site):
    site.pod(main=requesting(cpu="900"), nodeName="node-1")


@breaks("daemonset", "no-eligible-node", "gpu=yes")
def homeless(site):
    site.deploy(kind=kinds.DAEMON_SETS, nodeSelector={"gpu": "yes"})


# Pods that are never made.


@breaks("deployment", "missing-serviceaccount", 'ServiceAccount "robot" does not exist')
def no_account(site):
    site.deploy(serviceAccountName="robot")


@breaks("statefulset", "missing-priorityclass", '"urgent"')
def no_priority(site):
    site.deploy(kind=kinds.STATEFUL_SETS, priorityClassName="urgent")


@breaks("deployment", "quota-exceeded", "a pod needs 200m, and 0 of 100m is used", alone=True)
def over_quota(site):
    site.make(kinds.RESOURCE_QUOTAS, spec={"hard": {"requests.cpu": "100m"}})
    site.when(
        kinds.RESOURCE_QUOTAS, "status.used", lambda _: site.deploy(main=requesting(cpu=".2"))
    )


@breaks("deployment", "limit-range", "maximum memory usage per Container is 8Mi", alone=True)
def out_of_range(site):
    site.make(
        kinds.LIMIT_RANGES, spec={"limits": [{"type": "Container", "max": {"memory": "8Mi"}}]}
    )
    site.deploy(main={"resources": {"limits": {"memory": "64Mi"}}})


@breaks("daemonset", "pod-security", '"restricted"', "runAsNonRoot", alone=True)
def insecure(site):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    site.client.patch(kinds.NAMESPACES, Key("", site.namespace), {"metadata": {"labels": labels}})
    site.deploy(kind=kinds.DAEMON_SETS)


# What a pod names is not there.


@breaks("deployment", "missing-configmap", '"setings" does not', 'There is a ConfigMap "settings"')
def no_config(site):
    site.make(kinds.CONFIG_MAPS, "settings")
    site.deploy(main={"envFrom": [{"configMapRef": {"name": "setings"}}]})


@breaks("pod", "missing-secret", 'Secret "certs" does not exist', "create secret generic certs")
def no_secret(site):
    site.pod(**mounting(secret={"secretName": "certs"}))


@breaks("pod", "missing-key", 'has no key "PASSWORD"', 'There is a key "password"')
def no_key(site):
    site.make(kinds.SECRETS, stringData={"password": PASSWORD})
    site.pod(main=variable(secretKeyRef={"name": site.name, "key": "PASSWORD"}))


@breaks("pod", "missing-key", 'ConfigMap "no-file" has no key "app.conf"')
def no_file(site):
    site.make(kinds.CONFIG_MAPS, data={"other": "x"})
    site.pod(**mounting(configMap={"name": site.name, "items": [{"key": "app.conf", "path": "a"}]}))


@breaks("deployment", "missing-image", '"shop/absent:7"', "image load shop/absent:7")
def no_image(site):
    site.deploy(main={"image": "shop/absent:7", "imagePullPolicy": "Never"})


@breaks("deployment", "missing-image", "registry cannot be reached")
def no_registry(site):
    site.deploy(main={"image": "127.0.0.1:1/shop/web:1"})


@breaks("pod", "invalid-image", "not a valid name")
def bad_image_name(site):
    site.pod(main={"image": "Shop/Web:1:2"})


@breaks("deployment", "missing-persistentvolumeclaim", '"uploads" does not exist')
def no_claim(site):
    site.deploy(**mounting(persistentVolumeClaim={"claimName": "uploads"}))


@breaks("statefulset", "missing-storageclass", '"gp3" does not exist', "2 more must wait")
def no_class(site):
    site.claim(storageClassName="gp3")
    volume = mounting(persistentVolumeClaim={"claimName": site.name})
    site.deploy(kind=kinds.STATEFUL_SETS, more={"replicas": 3}, **volume)


@breaks("pod", "mount-failed", "/no/such/folder")
def no_folder(site):
    site.pod(**mounting(hostPath={"path": "/no/such/folder", "type": "Directory"}))


# Containers that end.


@breaks("deployment", "crash", "exits with code 3", "cannot log in with [Secret", "--previous")
def crash(site):
    site.make(kinds.SECRETS, stringData={"password": PASSWORD})
    script = r"printf '\033[2Jstarting\n'; echo cannot log in with $VALUE; exit 3"
    site.deploy(script, variable(secretKeyRef={"name": site.name, "key": "password"}))


@breaks("pod", "crash", 'Init container "migrate"', "no such table")
def bad_init(site):
    script = ["sh", "-c", "echo no such table; exit 1"]
    site.pod(initContainers=[{"name": "migrate", "image": IMAGE, "command": script}])


@breaks("deployment", "out-of-memory", "limit of 16Mi", "32Mi")
def hungry(site):
    script = "sleep 1; exec dd if=/dev/zero of=/dev/null bs=64M count=1"
    site.deploy(script, {"resources": {"limits": {"memory": "16Mi"}}})


@breaks("deployment", "wrong-command", "echo hello", "no shell splits it")
def unsplit(site):
    site.deploy(main={"command": ["echo hello"]})


@breaks("deployment", "exits-at-once", "run it as a Job")
def done_already(site):
    site.deploy("echo done")


@breaks("deployment", "runs-as-root", "runAsUser")
def as_root(site):
    site.deploy(securityContext={"runAsNonRoot": True})


@breaks("job", "crash", "code 2", "bad input", "BackoffLimitExceeded")
def failed_job(site):
    template = site.template("echo bad input; exit 2", restartPolicy="Never")
    site.make(kinds.JOBS, spec={"template": template, "backoffLimit": 0})


@breaks("job", "deadline-exceeded", "1s after it began")
def late_job(site):
    template = site.template(restartPolicy="Never", nodeSelector={"no": "where"})
    site.make(kinds.JOBS, spec={"template": template, "activeDeadlineSeconds": 1})


@breaks("cronjob", "missing-serviceaccount", '"kind": "Job"', '"nightly"')
def bad_cron(site):
    job = {"spec": {"template": site.template(restartPolicy="Never", serviceAccountName="nightly")}}
    site.make(kinds.CRON_JOBS, spec={"schedule": "@every 2s", "jobTemplate": job})


# Probes.


@breaks("service", "readiness-probe", "GET /healthz on port http", "statuscode: 404")
def unready(site):
    headers = [{"name": "Authorization", "value": f"Bearer {PASSWORD}"}]
    get = {"path": "/healthz", "port": "http", "httpHeaders": headers}
    site.deploy(main={"ports": PORTS, "readinessProbe": {"httpGet": get, **OFTEN}})
    site.service()


@breaks("deployment", "liveness-probe", "declares, 8080 and not 80")
def wrong_probe_port(site):
    site.deploy(main={"ports": PORTS, "livenessProbe": {"tcpSocket": {"port": 80}, **OFTEN}})


@breaks("deployment", "slow-starter", "only about 2s", "connection refused", "startupProbe")
def slow_starter(site):
    site.deploy("sleep 60; exec hello", {"livenessProbe": {"httpGet": {"port": 8080}, **OFTEN}})


@breaks("pod", "readiness-gate", "example.com/registered")
def shut_gate(site):
    site.pod(readinessGates=[{"conditionType": "example.com/registered"}])


# Rollouts and deletions.


def _roll_to(site, **spec):
    site.deploy()

    def change(key):
        template = site.template(main={"image": "shop/web:2", "imagePullPolicy": "Never"})
        site.client.patch(kinds.DEPLOYMENTS, key, {"spec": {"template": template, **spec}})

    site.when(kinds.DEPLOYMENTS, "status.availableReplicas", change)


@breaks("deployment", "missing-image", "still serving: 1 older pod", "rollout undo")
def stuck_rollout(site):
    _roll_to(site)


@breaks("deployment", "rollout-paused", "rollout resume")
def paused(site):
    _roll_to(site, paused=True)


@breaks("configmap", "finalizer", HOLD, "finalizer set by")
def held(site):
    made = site.make(kinds.CONFIG_MAPS, metadata={"finalizers": [HOLD]})
    site.client.delete(kinds.CONFIG_MAPS, key_of(made))


@breaks("namespace/NAMESPACE", "finalizer", HOLD, alone=True)
def held_namespace(site):
    site.make(kinds.CONFIG_MAPS, metadata={"finalizers": [HOLD]})
    site.client.delete(kinds.NAMESPACES, Key("", site.namespace))


@breaks("pvc", "claim-in-use", "delete pod/busy-claim")
def busy_claim(site):
    site.claim()
    site.pod(**mounting(persistentVolumeClaim={"claimName": site.name}))
    site.when(kinds.PODS, "spec.nodeName", lambda key: site.client.delete(CLAIMS, key))


# Autoscalers.


@breaks("hpa", "missing-request", 'container "app" requests none')
def unmeasured(site):
    site.deploy()
    site.when(kinds.DEPLOYMENTS, "status.availableReplicas", lambda _: site.autoscale())


@breaks("hpa", "missing-deployment", "nothing to scale")
def aimless(site):
    site.autoscale()


# The way to a pod.


@breaks("service", "selector-mismatch", "pod/web has app=web, not app=wbe")
def near_miss(site):
    site.service(app="wbe")


@breaks("service", "wrong-target-port", "TCP port 80, which", "8080/TCP (http)")
def wrong_port(site):
    site.service(app="web", target=80)


@breaks("service", "wrong-target-port", 'named "www"')
def wrong_port_name(site):
    site.service(app="web", target="www")


@breaks("ingress", "missing-service", 'Service "checkout" does not exist')
def no_service(site):
    site.ingress("checkout")


@breaks("ingress", "wrong-backend", "has no TCP port 8080", "port 80")
def wrong_backend(site):
    site.service(app="web")
    site.ingress(site.name, 8080)


@breaks("ingress", "missing-ingressclass", '"nginx" does not exist')
def no_controller(site):
    site.service(app="web")
    site.ingress(site.name, ingressClassName="nginx")


@breaks("service/{} --from web", "ingress-denied", '"walled"', "rule 1 is for pods with role=api")
def walled(site):
    site.pod(main={"ports": PORTS})
    site.service()
    rules = [{"from": [{"podSelector": {"matchLabels": {"role": "api"}}}]}]
    spec = {"podSelector": {"matchLabels": site.labels}, "ingress": rules}
    site.make(kinds.NETWORK_POLICIES, spec=spec)


@breaks("service/{} --from {}", "dns-blocked", "cannot look up names")
def no_dns(site):
    site.pod()
    site.service(app="web")
    rules = [{"to": [{"podSelector": {}}]}]
    spec = {"podSelector": {"matchLabels": site.labels}, "policyTypes": ["Egress"], "egress": rules}
    site.make(kinds.NETWORK_POLICIES, spec=spec)
