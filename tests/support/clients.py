"""Other people's programs as tests run them: in one namespace, with none of the user's settings."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from string import Template

import yaml
from support.commands import Said

FILES = Path(__file__).with_name("client_files")


class Program:
    """kubectl, Helm, or whatever else reads a kubeconfig."""

    def __init__(self, program, cluster, namespace, home):
        self.namespace, self._program = namespace, program
        config = yaml.safe_load(cluster.kubeconfig.read_text())
        config["contexts"][0]["context"]["namespace"] = namespace
        kubeconfig = home / "kubeconfig"
        kubeconfig.write_text(yaml.safe_dump(config))
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "KUBECONFIG": str(kubeconfig)}

    def __call__(self, *words, stdin=None):
        """What it printed. It must succeed, and without a warning."""
        said = self.attempt(*words, stdin=stdin)
        assert (said.code, said.err) == (0, ""), said
        return said.out

    def attempt(self, *words, stdin=None):
        command = [self._program, *words]
        done = subprocess.run(command, env=self.env, input=stdin, capture_output=True, text=True)
        return Said(done.returncode, done.stdout, done.stderr)


@contextmanager
def installed(kubectl, manifest, **values):
    """A manifest's objects, with `$namespace` and the other values filled in."""
    text = Template(manifest.read_text()).substitute(values, namespace=kubectl.namespace)
    try:
        kubectl("apply", "-f", "-", stdin=text)
        yield
    finally:
        kubectl.attempt("delete", "--wait=false", "-f", "-", stdin=text)
