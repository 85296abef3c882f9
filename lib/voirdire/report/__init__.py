"""What a notebook shows: text, tables, figures, and the sentence on whether an effect was found."""

from voirdire.report.display import Html, conclude, difference, fold, quote, say, show, verbatim
from voirdire.report.theme import ATTACKED, CLEAN, CONTROL, PLAIN, intervals, set_theme

__all__ = [
    "ATTACKED",
    "CLEAN",
    "CONTROL",
    "PLAIN",
    "Html",
    "conclude",
    "difference",
    "fold",
    "intervals",
    "quote",
    "say",
    "set_theme",
    "show",
    "verbatim",
]
