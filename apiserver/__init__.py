"""The API server: the only process that can reach etcd."""
