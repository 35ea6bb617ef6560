"""What follows from an object's schema alone: decoding, patches, field ownership and OpenAPI.

All of it is pure. Any input gives a result or an error from `wherry.api.errors`, in bounded time.
"""
