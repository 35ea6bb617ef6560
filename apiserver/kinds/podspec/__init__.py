"""A pod's spec, wherever it appears. A kind with a pod template needs only `template.py`."""
