"""The cloud controller, whose provider is the host's Docker."""
