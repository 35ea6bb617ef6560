"""`exec`, `attach` and `port-forward`: the protocols that clients speak, over WebSocket or SPDY."""
