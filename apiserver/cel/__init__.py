"""The Common Expression Language, as Kubernetes uses it in schemas, conditions and policies.

An expression passes `syntax`, `checker` and `evaluator`, which `program` joins. The rest of the
server enters by `schema_rules`, `conditions` and `policies`, which load all that on first use.
"""
