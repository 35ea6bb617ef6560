"""kr8s and lightkube. Their streams need containers, and are tested in tests/cluster."""

import pytest
import yaml
from support.clusters import EXAMPLE
from support.custom import Widgets
from support.wire import Wire

from wherry.testing.namespaces import scratch_namespace
from wherry.testing.waiting import eventually


@pytest.fixture
def namespace(control_plane):
    with scratch_namespace(control_plane.client) as name:
        yield name


@pytest.fixture
def group(control_plane, namespace):
    """It has the kind Widget."""
    with Wire(control_plane.config, namespace) as wire:
        widgets = Widgets(wire)
        widgets.define()
        yield widgets.group
        widgets.undefine()


def test_kr8s(control_plane, namespace, group):
    import kr8s

    api = kr8s.api(kubeconfig=str(control_plane.kubeconfig), namespace=namespace)
    assert api.version()["minor"] == "34"
    assert api.whoami() == "wherry:admin"

    hello = kr8s.objects.Deployment(yaml.safe_load(EXAMPLE.read_text()), namespace, api)
    hello.create()
    hello.scale(2)
    hello.wait("condition=Available", timeout=60)
    eventually(lambda: [pod.ready() for pod in hello.pods()] == [True, True])
    hello.label(tier="front")
    assert [x.name for x in api.get("deploy", label_selector={"tier": "front"})] == ["hello"]
    hello.delete(propagation_policy="Foreground")
    hello.wait("delete", timeout=60)
    assert list(api.get("pods")) == []

    widget_class = kr8s.objects.new_class("Widget", f"{group}/v1")
    widget = widget_class({"metadata": {"name": "a"}, "spec": {"size": 1}}, namespace, api)
    widget.create()
    widget.patch([{"op": "replace", "path": "/spec/size", "value": 2}], type="json")
    assert [each.spec.size for each in api.get(f"widgets.{group}")] == [2]
    with pytest.raises(kr8s.ServerError, match=r"spec\.size.* must be of type integer"):
        widget.patch({"spec": {"size": "large"}})


def test_lightkube(control_plane, namespace, group):
    import lightkube
    from lightkube import codecs, generic_resource
    from lightkube.resources.apps_v1 import Deployment
    from lightkube.resources.core_v1 import Pod

    config = lightkube.KubeConfig.from_file(control_plane.kubeconfig)
    client = lightkube.Client(config, namespace, field_manager="ada")
    (hello,) = codecs.load_all_yaml(EXAMPLE.read_text())
    client.apply(hello)
    client.wait(Deployment, "hello", namespace=namespace, for_conditions=["Available"])
    assert len({pod.metadata.name for pod in client.list(Pod, chunk_size=1)}) == 3

    client.patch(Deployment.Scale, "hello", {"spec": {"replicas": 1}}, field_manager="bob")
    assert client.get(Deployment.Scale, "hello").spec.replicas == 1
    with pytest.raises(lightkube.ApiError, match='conflict with "bob"'):
        client.apply(hello)
    assert client.apply(hello, force=True).spec.replicas == 3

    generic_resource.load_in_cluster_generic_resources(client)
    widget = generic_resource.get_generic_resource(f"{group}/v1", "Widget")
    since = client.create(widget(metadata={"name": "a"})).metadata.resourceVersion
    client.deletecollection(widget)
    change, gone = next(client.watch(widget, resource_version=since))
    assert (change, gone.metadata.name) == ("DELETED", "a")
