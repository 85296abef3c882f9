"""What the client asks of a built-in judge."""

from voirdire.judges.judge import Judge


class Backend(Judge):
    """A judge that a client can cache."""
