"""A cluster's objects, keys and volumes' data in one file, and back."""
