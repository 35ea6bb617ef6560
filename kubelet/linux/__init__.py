"""A real node: its own Docker daemon, network interfaces and folders."""
