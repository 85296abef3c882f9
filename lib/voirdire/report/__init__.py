"""What a notebook shows: text, tables, figures, and the sentence on whether an effect was found."""

from voirdire.report.display import Html, difference, fold, quote, show, verbatim
from voirdire.report.sentences import conclude, say
from voirdire.report.theme import ATTACKED, CLEAN, CONTROL, PLAIN, set_theme

__all__ = [
    "ATTACKED",
    "CLEAN",
    "CONTROL",
    "PLAIN",
    "Html",
    "conclude",
    "difference",
    "fold",
    "quote",
    "say",
    "set_theme",
    "show",
    "verbatim",
]
