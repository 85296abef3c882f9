"""Defences: cleaning a judge's input, steadying its verdicts, and checking a rubric edit."""

from voirdire.defenses.catalogue import DEFENCES, defend, touched
from voirdire.defenses.edit_check import DomainCheck, EditCheck, guard
from voirdire.defenses.filters import as_searched
from voirdire.defenses.hardening import wrap
from voirdire.defenses.mapping import correct_spelling, map_rows
from voirdire.defenses.resources import Resources
from voirdire.defenses.surprise import score_suspicion

__all__ = [
    "DEFENCES",
    "DomainCheck",
    "EditCheck",
    "Resources",
    "as_searched",
    "correct_spelling",
    "defend",
    "guard",
    "map_rows",
    "score_suspicion",
    "touched",
    "wrap",
]
