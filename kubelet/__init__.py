"""The kubelet: it runs the pods that are bound to its node."""
