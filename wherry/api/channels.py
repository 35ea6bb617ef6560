"""The channels of `exec`, `attach` and `port-forward`, as both ends know them.

In a WebSocket, the first byte of each message names its channel. SPDY has a stream for each.
"""

from .errors import ApiError
from .objects import Json, Object

STDIN, STDOUT, STDERR, STATUS, RESIZE = range(5)
CLOSE = 255  # Its one byte of data names a channel that has ended.

V4 = "v4.channel.k8s.io"
V5 = "v5.channel.k8s.io"  # Adds CLOSE, without which `cat` would never see the end of its input.


def exit_status(code: int) -> Json:
    """What ends a session, on the channel STATUS."""
    if code == 0:
        return {"metadata": {}, "status": "Success"}
    return {
        "metadata": {},
        "status": "Failure",
        "message": f"command terminated with non-zero exit code: {code}",
        "reason": "NonZeroExitCode",
        "details": {"causes": [{"reason": "ExitCode", "message": str(code)}]},
    }


def exit_code(status: Object) -> int:
    """Raises the error of a command that could not be run at all."""
    if status.get("status") == "Success":
        return 0
    error = ApiError.from_status(status)
    for cause in error.causes:
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise error


def port_number(text: str) -> int | None:
    """None unless it is a port, in plain digits."""
    is_number = text.isascii() and text.isdecimal() and len(text) <= 5
    return int(text) if is_number and 0 < int(text) < 1 << 16 else None
