"""Objects in etcd, and the cache of them that answers every read."""
