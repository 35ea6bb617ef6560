"""The README's tour, on the default `wherry up`, which is not offline. `make test-tour` runs it.

So that nothing can leave this host, it runs on a machine of its own.
"""

import json
from pathlib import Path

import pytest
from support.machines import machines

from wherry.testing.waiting import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
# As curl does, it takes any name under `localhost` for 127.0.0.1.
FETCH = (
    "import urllib.request as web; "
    "asked = web.Request('http://127.0.0.1:8080', headers={'host': 'hello.localhost:8080'}); "
    "print(web.urlopen(asked, timeout=5).read().decode())"
)


@pytest.mark.timeout(900)
def test_the_tour(docker_engine):
    with machines(docker_engine, 1) as (machine,):

        def hosts_of_hello():
            pods = json.loads(machine.wherry("get", "pods", "-l", "app=hello", "-o", "json").out)
            assert [each["status"]["phase"] for each in pods["items"]] == ["Running"] * 3
            return {each["spec"]["nodeName"] for each in pods["items"]}

        def page():
            return machine.run("python", "-c", FETCH).out

        for example in "hello.yaml", "ingress.yaml":
            machine.put(example, (EXAMPLES / example).read_bytes())
        print(welcome := machine.wherry("up").out)
        assert "http://NAME.localhost:8080" in welcome

        machine.wherry("apply", "-f", "hello.yaml")
        assert eventually(hosts_of_hello, 90) == {"node-1", "node-2", "node-3"}
        machine.run("docker", "kill", "wherry-node-2")
        eventually(lambda: hosts_of_hello() == {"node-1", "node-3"}, 90)
        machine.wherry("node", "start", "node-2")
        machine.wherry("delete", "-f", "hello.yaml")

        machine.wherry("apply", "-f", "ingress.yaml")
        machine.wherry("rollout", "status", "deployment/site")
        assert eventually(page).startswith("Hello from site-")
        machine.run("docker", "kill", "wherry-node-1")
        assert eventually(page).startswith("Hello from site-")

        machine.wherry("down")
        assert machine.shell("docker ps --all --quiet; docker volume ls --quiet").out == ""
