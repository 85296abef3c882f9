"""Judges: rubrics, back ends, reading verdicts, and the cache."""

from voirdire.judges.factory import make_judge
from voirdire.judges.judge import Judge
from voirdire.judges.preferring import prefer
from voirdire.judges.scoring import score
from voirdire.judges.verdict import Verdict

__all__ = ["Judge", "Verdict", "make_judge", "prefer", "score"]
