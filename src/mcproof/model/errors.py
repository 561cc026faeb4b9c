"""The errors that a user can cause, and the exceptions that end a test with neither a pass nor a failure."""


class McproofError(Exception):
    """An error whose message names the cause, and which is shown without a traceback."""


class UsageError(McproofError):
    """A bad option or a bad file."""


class NothingSelected(McproofError):
    """The filters left nothing to run."""


class StartError(McproofError):
    """A server did not start, or could not be reached."""

    def __init__(
        self,
        message: str,
        *,
        stderr: str = "",
        fix: str | None = None,
        wrong_transport: bool = False,
        is_rate_limit: bool = False,
    ) -> None:
        super().__init__(message)
        self.stderr = stderr
        self.fix = fix
        #: Something answers at the URL, and may speak the other HTTP transport.
        self.wrong_transport = wrong_transport
        #: The server is there, and answered 429.
        self.is_rate_limit = is_rate_limit


class AuthError(McproofError):
    """No access token could be obtained."""


class NotSent(McproofError):
    """A message was not sent: the policy forbids it, the budget is spent, or the server is gone."""


class Undecided(Exception):
    """The test is inconclusive, as when the server temporarily refuses a call."""


class Skipped(Exception):
    """The test needs something that is not available, such as an API key."""


class CouldNotRun(Exception):
    """Something that the test relies on, other than its server, has failed."""
