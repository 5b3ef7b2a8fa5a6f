"""Every error that a shield raises."""


class ShieldError(Exception):
    """The base of all errors of the runtime and the compiler."""


class ArgumentError(ShieldError, ValueError):
    """An argument is not what the call takes: not an action, say, or an unknown mode."""


class ArtifactError(ShieldError, ValueError):
    """A file is not a whole, readable shield, or could not be written."""


class ModelError(ShieldError, ValueError):
    """A transition table or a label function is malformed."""


class UnsafeActionError(ShieldError, ValueError):
    """The shield does not allow this action here."""


class LosingStateError(ShieldError, RuntimeError):
    """No policy can keep the guarantee from this start state."""


class ModelMismatchError(ShieldError, RuntimeError):
    """The environment is not the one that the shield was compiled for."""

    names: tuple[str, ...] = ()  # of the attributes at fault, if that is the cause


class MissingLabelsError(ShieldError, TypeError):
    """A wrapper that reads labels has nothing inside it that gives them."""


class ResetNeededError(ShieldError, RuntimeError):
    """There is no running episode."""

    def __init__(self, message: str = "No episode is running. Reset to start one.") -> None:
        super().__init__(message)
