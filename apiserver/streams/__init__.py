"""Subresources that lead into pods: `log`, `exec`, `attach`, `portforward` and `proxy`.

The API server checks a request and passes it on. The kubelet speaks the protocols.
"""
