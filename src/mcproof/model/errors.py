"""The errors that a user can cause, and the ways in which a test can end without a verdict."""


# The errors that a user can cause. Each message names the cause and needs no traceback.


class McproofError(Exception):
    pass


class UsageError(McproofError):
    """A bad option or a bad file."""


class NothingSelected(McproofError):
    """The filters left nothing to run."""


class StartError(McproofError):
    """A server did not start, or could not be reached."""

    def __init__(
        self, message: str, *, stderr: str = "", fix: str | None = None, wrong_transport: bool = False
    ) -> None:
        super().__init__(message)
        self.stderr = stderr
        self.fix = fix
        #: Something answers at the URL, and may speak the other HTTP transport.
        self.wrong_transport = wrong_transport


class AuthError(McproofError):
    """No token could be had."""


class NotSent(McproofError):
    """A message was held back: the policy forbids it, the budget is spent, or the server is gone."""


# The ways that a suite's test can end with neither a pass nor a failure. The message says why.


class Undecided(Exception):
    """Something came between the test and its verdict, as when the server turns a call away for now."""


class Skipped(Exception):
    """The test needs something that is not here, such as a key."""


class CouldNotRun(Exception):
    """Something that the test relies on, other than its server, has failed."""
