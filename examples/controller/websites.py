"""A whole controller: each Website gets a Deployment, and reports how many of its pods are ready.

kubectl apply -f definition.yaml && python websites.py
"""

import asyncio

from wherry.api.kinds import DEPLOYMENTS, Kind
from wherry.api.objects import Key, controlled_by, dig, is_deleting, name_of
from wherry.client.asynchronous import Client
from wherry.client.config import load_config
from wherry.client.controller import Controller, its_controller, itself
from wherry.client.daemon import run_daemon
from wherry.client.informer import Informers

WEBSITES = Kind("example.com/v1", "Website", "websites")
OURS = {"manager": "websites", "force": True}  # The fields that we apply are ours alone.


def deployment_for(website):
    labels = {"website": name_of(website)}
    pod = {"containers": [{"name": "web", "image": "wherry/hello:1"}]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name_of(website), "ownerReferences": [controlled_by(website)]},
        "spec": {
            "replicas": website["spec"]["copies"],
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


async def main():
    async with Client(load_config(), "websites") as client:
        informers = Informers(client)
        websites, deployments = informers.of(WEBSITES), informers.of(DEPLOYMENTS)

        async def reconcile(key: Key):
            if not (website := websites.get(key)) or is_deleting(website):
                return  # The garbage collector removes what it owned.
            wanted = deployment_for(website)
            got = await client.patch(DEPLOYMENTS, key, wanted, "apply", **OURS)
            status = {"ready": dig(got, "status.readyReplicas", 0)}
            if status != website.get("status"):
                await client.patch(WEBSITES, key, {"status": status}, subresource="status")

        controller = Controller("website", reconcile)
        controller.watch(websites, itself)
        controller.watch(deployments, its_controller(WEBSITES))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(informers.run())
            tasks.create_task(controller.run())


if __name__ == "__main__":
    run_daemon("websites", main)
