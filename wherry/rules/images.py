"""An image's reference in the one form that Docker lists it by."""

import re

_LABEL = r"[a-zA-Z0-9]+(?:-+[a-zA-Z0-9]+)*"
_STEP = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?P<name>(?:{_LABEL}(?:\.{_LABEL})*(?::[0-9]+)?/)?{_STEP}(?:/{_STEP})*)"
    r"(?P<tag>:\w[\w.-]{0,127})?(?P<digest>@[a-z0-9]+:[0-9a-f]{32,})?",
    re.ASCII,
)
_DOCKER_HUB = re.compile(r"^((index\.)?docker\.io/)?(library/(?=[^/]+$))?")
LONGEST = 512


def qualified(reference: str) -> str | None:
    """With a digest or else a tag, since a bare name means every tag to `docker save`.

    None if it is no reference. One that passes is safe as part of a URL's path.
    """
    if len(reference) > LONGEST or not (parts := _REFERENCE.fullmatch(reference)):
        return None
    return _DOCKER_HUB.sub("", parts["name"]) + (parts["digest"] or parts["tag"] or ":latest")
