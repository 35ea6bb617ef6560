"""Wherry: Kubernetes, written again in readable Python."""

__version__ = "0.1.0"

# The Kubernetes release whose API we serve. Clients and charts compare this with their own needs.
KUBERNETES_VERSION = f"v1.34.3+wherry.{__version__}"
