"""The exceptions for calls that fail."""


class Error(Exception):
    """A call failed. `code` is the name of its gRPC status, such as "RESOURCE_EXHAUSTED".

    Where one fits, it is also a ValueError, ConnectionError, TimeoutError or PermissionError.

    Attributes:
        reason: Why the server refused the call, such as "COST_LIMIT". None for other failures.
        size: For a limit on messages, memory or cost, what the call needs. Otherwise 0.
        limit: What that limit allows.
    """

    code: str = "UNKNOWN"
    reason: str | None = None
    size: int = 0
    limit: int = 0
    # Whether it came from a session that had already ended, so that a new one may do better.
    is_stale = False
    # For NOT_KEPT, the digests that the server lacks.
    missing_digests: tuple[bytes, ...] = ()
    # Where one step is at fault, its path in the request.
    step = ""


class InvalidArgumentError(Error, ValueError):
    pass


class UnavailableError(Error, ConnectionError):
    # The seconds that the server asked us to wait; infinite if it asked us not to come back.
    pushback: float | None = None


class CutOffError(UnavailableError):
    code = "UNAVAILABLE"


class DeadlineExceededError(Error, TimeoutError):
    pass


class UnauthenticatedError(Error, PermissionError):
    pass


class ResourceExhaustedError(Error):
    pass


_TYPES: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": InvalidArgumentError,
    "UNAVAILABLE": UnavailableError,
    "DEADLINE_EXCEEDED": DeadlineExceededError,
    "UNAUTHENTICATED": UnauthenticatedError,
    "RESOURCE_EXHAUSTED": ResourceExhaustedError,
}


def error_for(
    code: str,
    message: str,
    reason: str | None = None,
    size: int = 0,
    limit: int = 0,
    missing_digests: tuple[bytes, ...] = (),
    step: str = "",
) -> Error:
    error = _TYPES.get(code, Error)(message)
    error.code, error.reason, error.size, error.limit = code, reason, size, limit
    error.missing_digests, error.step = missing_digests, step
    return error


def is_too_large(error: Error) -> bool:
    """Whether smaller pieces might fit."""
    # gRPC refuses a message far over the server's limit by itself, and gives no reason.
    reasons = (None, "MESSAGE_LIMIT", "MEMORY_LIMIT")
    return isinstance(error, ResourceExhaustedError) and error.reason in reasons


def is_shortage(error: Error) -> bool:
    """Whether a buffer was refused for want of room, now or for good."""
    return is_too_large(error) or error.reason == "SERVER_BUSY"
