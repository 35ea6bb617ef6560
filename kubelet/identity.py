"""What a pod is called and how it looks up others: its hostname, hosts and resolv.conf. Pure."""

from wherry.api.objects import name_of, namespace_of
from wherry.api.types import Pod

CLUSTER_DOMAIN = "cluster.local"
STANDARD_HOSTS = (
    "127.0.0.1\tlocalhost",
    "::1\tlocalhost ip6-localhost ip6-loopback",
    "fe00::0\tip6-localnet",
    "fe00::0\tip6-mcastprefix",
    "fe00::1\tip6-allnodes",
    "fe00::2\tip6-allrouters",
)


def hostname(pod: Pod, node: str) -> str:
    """As the kernel knows it."""
    if pod["spec"].get("hostNetwork"):
        return node
    return _names(pod)[0 if pod["spec"].get("setHostnameAsFQDN") else -1]


def hosts(pod: Pod, address: str, node: str) -> str:
    own = [node] if pod["spec"].get("hostNetwork") else _names(pod)
    lines = ["# Kubernetes-managed hosts file.", *STANDARD_HOSTS, "\t".join([address, *own])]
    if aliases := pod["spec"].get("hostAliases"):
        lines += ["", "# Entries added by HostAliases."]
        lines += ["\t".join([each["ip"], *each.get("hostnames", ())]) for each in aliases]
    return "\n".join(lines) + "\n"


def resolv_conf(pod: Pod, cluster_dns: str, node_resolv_conf: str) -> str:
    spec = pod["spec"]
    policy, extra = spec.get("dnsPolicy", "ClusterFirst"), spec.get("dnsConfig", {})
    servers: list[str] = []
    searches: list[str] = []
    options: dict[str, str] = {}
    if spec.get("hostNetwork") and policy in ("ClusterFirst", "Default"):
        lines = [line.split() for line in node_resolv_conf.splitlines() if line.strip()]
        servers = [word for first, *rest in lines if first == "nameserver" for word in rest[:1]]
        searches = [word for first, *rest in lines if first == "search" for word in rest]
    elif policy == "Default":
        # The node's own resolver is on its loopback, out of a pod's reach. The cluster's forwards.
        servers = [cluster_dns]
    elif policy != "None":
        servers, options = [cluster_dns], {"ndots": "5"}
        searches = [f"{part}{CLUSTER_DOMAIN}" for part in (f"{namespace_of(pod)}.svc.", "svc.", "")]
    options |= {each.get("name", ""): each.get("value", "") for each in extra.get("options", ())}
    entries = [
        ("search", dict.fromkeys([*searches, *extra.get("searches", ())])),
        *(
            ("nameserver", [each])
            for each in dict.fromkeys([*servers, *extra.get("nameservers", ())])
        ),
        ("options", [f"{name}:{value}" if value else name for name, value in options.items()]),
    ]
    # Splitting takes out line breaks, with which an option's value could add a line of its own.
    return "".join(
        " ".join([key, *" ".join(words).split()]) + "\n" for key, words in entries if words
    )


def _names(pod: Pod) -> list[str]:
    """The full name if the pod has a subdomain, then the short one."""
    short = (pod["spec"].get("hostname") or name_of(pod))[:63].rstrip("-.")
    if subdomain := pod["spec"].get("subdomain"):
        return [f"{short}.{subdomain}.{namespace_of(pod)}.svc.{CLUSTER_DOMAIN}", short]
    return [short]
