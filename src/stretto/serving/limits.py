"""What one client may ask of the server, and the error that it gets for more."""

INPUT_CHARACTERS = 4096  # OpenAI's own limit
WYOMING_CHARACTERS = 20_000
MESSAGE_BYTES = 256 * 1024  # holds either, even with every character escaped
UTTERANCES = 32
CONNECTIONS = 96  # for each protocol; a Mac allows a process 256 open files
PATIENCE_SECONDS = 30.0
# An assistant may think, or call tools, in the middle of its answer.
STREAM_SECONDS = 600.0
# Closing on unread input resets a connection, and its client may then lose the error that it was sent.
LINGER_SECONDS = 1.0


class RefusedError(Exception):
    """Goes to the client, and never to the log, since it may quote the client's text."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param


def busy() -> RefusedError:
    return RefusedError(429, "server_busy", "The server has as many clients as it takes at once. Try again soon.")


def too_large() -> RefusedError:
    return RefusedError(413, "too_large", f"The request has more than {MESSAGE_BYTES:,} bytes. Send less at once.")


def too_slow() -> RefusedError:
    return RefusedError(408, "timeout", "The rest of the request did not come in time. Send it again.")
