"""The proxy of one node: routes between nodes, Services, network policy, DNS and Ingress."""
