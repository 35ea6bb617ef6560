"""Servers of the user's own that the API server asks: admission and conversion webhooks."""
