"""A name that is moving to `result`."""

from voirdire.runs.result import hardware

__all__ = ["hardware"]
