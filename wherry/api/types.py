"""The API's types: `Pod`, `Deployment`, `ObjectMeta` and the rest.

To mypy each is a read-only TypedDict, generated into `types.pyi`. At run time an API object is a
plain dict, so each name here is just `dict`, and no process spends its start on 550 classes.
"""


def __getattr__(name: str) -> type:
    if name.startswith("_"):
        raise AttributeError(name)
    return dict
