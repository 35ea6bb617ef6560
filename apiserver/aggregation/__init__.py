"""API aggregation: an APIService hands one version of an API group to another server."""
