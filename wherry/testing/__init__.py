"""Help for tests that need a cluster."""
