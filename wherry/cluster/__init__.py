"""The one definition of a cluster, and starting it on Docker or as local processes."""
