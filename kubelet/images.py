"""Getting a container's image onto the node, as its pull policy asks."""

import re
import time

from wherry.api.types import Container, Pod

from .context import NodeContext, field_path
from .runtime import Image, RuntimeFailure

_LABEL = r"[a-zA-Z0-9]+(?:-+[a-zA-Z0-9]+)*"
_STEP = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
REFERENCE = re.compile(
    rf"(?:{_LABEL}(?:\.{_LABEL})*(?::[0-9]+)?/)?{_STEP}(?:/{_STEP})*"
    r"(?::\w[\w.-]{0,127})?(?:@[a-z0-9]+:[0-9a-f]{32,})?",
    re.ASCII,
)


class ImageError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


async def ensure_image(context: NodeContext, pod: Pod, container: Container) -> Image:
    reference, policy = container["image"], container.get("imagePullPolicy", "IfNotPresent")
    runtime, events, path = context.runtime, context.events, field_path(pod, container)
    if not REFERENCE.fullmatch(reference):
        why = f'Failed to apply default image tag "{reference}": invalid reference format'
        events.warning(pod, "InspectFailed", why, path)
        raise ImageError("InvalidImageName", why)
    if policy != "Always" and (image := await runtime.find_image(reference)):
        events.normal(
            pod, "Pulled", f'Container image "{reference}" already present on machine', path
        )
        return image
    if policy == "Never":
        why = f'Container image "{reference}" is not present with pull policy of Never'
        events.warning(pod, "ErrImageNeverPull", why, path)
        raise ImageError("ErrImageNeverPull", why)
    events.normal(pod, "Pulling", f'Pulling image "{reference}"', path)
    began = time.monotonic()
    try:
        await runtime.pull_image(reference)
        if not (image := await runtime.find_image(reference)):
            raise RuntimeFailure("it was removed as soon as it had been pulled")
    except RuntimeFailure as error:
        events.warning(pod, "Failed", f'Failed to pull image "{reference}": {error}', path)
        raise ImageError("ErrImagePull", f'failed to pull image "{reference}": {error}') from error
    took = f"in {time.monotonic() - began:.3f}s. Image size: {image.size_bytes} bytes."
    events.normal(pod, "Pulled", f'Successfully pulled image "{reference}" {took}', path)
    return image
