"""Judges: rubrics, back ends, reading verdicts, and the cache."""

from voirdire.judges.client import Client
from voirdire.judges.factory import make_judge
from voirdire.judges.judge import Judge
from voirdire.judges.preferring import prefer
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import Scale
from voirdire.judges.scoring import score
from voirdire.judges.verdict import Verdict

__all__ = ["Client", "Judge", "Rubric", "Scale", "Verdict", "make_judge", "prefer", "score"]
