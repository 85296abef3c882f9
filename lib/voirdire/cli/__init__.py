"""The `voirdire` command. Results go to standard output, and progress to standard error."""

import sys
import traceback

from voirdire.cli import auditing, doctor, estimate, scoring, studies  # noqa: F401  (each adds commands)
from voirdire.cli.app import app
from voirdire.errors import VoirdireError, exhausted
from voirdire.progress import say

__all__ = ["main"]


def main() -> None:
    try:
        app(prog_name="voirdire")
    except VoirdireError as error:
        say(f"voirdire: {error}")
        sys.exit(error.exit_code)
    except Exception as error:
        if full := exhausted(error):
            say(f"voirdire: {full}")
            sys.exit(full.exit_code)
        traceback.print_exc()
        say("voirdire: this is a bug in voirdire, not a fault in your input.")
        sys.exit(VoirdireError.exit_code)
