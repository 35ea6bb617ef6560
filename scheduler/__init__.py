"""The scheduler: it chooses a node for each pod that has none."""
