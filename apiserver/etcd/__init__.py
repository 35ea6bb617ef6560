"""A small client of etcd. The `_pb2` files are made from `proto/etcd.proto`."""
