"""Runs the real kubectl on a manifest, for the tests of patches, apply and OpenAPI."""

import json
import subprocess


class Kubectl:
    def __init__(self, program, kubeconfig, namespace, cache):
        self._words = [
            program,
            f"--kubeconfig={kubeconfig}",
            "-n",
            namespace,
            f"--cache-dir={cache}",
        ]

    def __call__(self, line, manifest=None):
        done = self._run(line, manifest)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def object(self, line, manifest=None):
        return json.loads(self(f"{line} -o json --show-managed-fields", manifest))

    def refused(self, line, manifest=None):
        done = self._run(line, manifest)
        assert done.returncode != 0, done.stdout
        return done.stderr

    def _run(self, line, manifest):
        words = [*self._words, *line.split()]
        return subprocess.run(words, input=json.dumps(manifest), capture_output=True, text=True)


def web(**container):
    labels = {"app": "web"}
    pod = {"containers": [{"name": "main", "image": "hello:1", **container}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": template},
    }
