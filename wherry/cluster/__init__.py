"""The one definition of a cluster, and the means to run it on Docker or as local processes."""
