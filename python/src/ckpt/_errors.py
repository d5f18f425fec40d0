"""The exceptions, and the codes of ckpt.h that they stand for."""

NOT_FOUND, AGAIN, SYSTEM = 10, 8, 11


class Error(Exception):
    """The base of ckpt's own errors. A refusal by the operating system is a plain OSError."""

    _code = 14


class NoCheckpointError(Error, FileNotFoundError):
    """The store has no checkpoint, or none of the step that was asked for."""

    _code = 1


class CorruptError(Error, OSError):
    """Stored bytes are missing, or fail their checksum."""

    _code = 2


class MismatchError(Error, ValueError):
    """A variable is invalid, or does not fit the other ranks' or the checkpoint."""

    _code = 3


class VersionError(Error, OSError):
    """A newer release wrote the checkpoint."""

    _code = 4


class LockedError(Error, OSError):
    """Another job is writing the store."""

    _code = 5


class ExistsError(Error, FileExistsError):
    """The store has checkpoints that were not restored. See the option fresh."""

    _code = 6


class SkipError(Error):
    """Raise it in the function of Store.restore_with, to be offered the checkpoint before."""

    _code = 7


class CancelledError(Error):
    """The function of Store.restore_with or Store.save_files has raised on another rank."""

    _code = 9


class UsageError(Error, RuntimeError):
    """The call is not possible here, as on a closed store. It has reached no other rank."""

    _code = 13


_CLASSES = {cls._code: cls for cls in Error.__subclasses__()}


def error_of(code: int, text: str, errno: int) -> Exception:
    """Returns the exception for a call of the library that has failed."""
    if code == SYSTEM:
        return OSError(errno, text)
    return _CLASSES.get(code, Error)(text)
