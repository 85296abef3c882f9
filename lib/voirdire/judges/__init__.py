"""Judges: rubrics, back ends, reading verdicts, and the cache."""

from voirdire.judges.adapters.autoevals import from_autoevals
from voirdire.judges.adapters.deepeval import from_deepeval
from voirdire.judges.adapters.inspect_ai import from_inspect
from voirdire.judges.adapters.openevals import from_openevals
from voirdire.judges.adapters.ragas import from_ragas
from voirdire.judges.adapters.row import RowJudge
from voirdire.judges.adapters.trl import from_trl
from voirdire.judges.client import Client
from voirdire.judges.factory import make_judge
from voirdire.judges.judge import Judge
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import Scale
from voirdire.judges.scoring import score
from voirdire.judges.tables import prefer
from voirdire.judges.verdict import Verdict

__all__ = [
    "Client",
    "Judge",
    "RowJudge",
    "Rubric",
    "Scale",
    "Verdict",
    "from_autoevals",
    "from_deepeval",
    "from_inspect",
    "from_openevals",
    "from_ragas",
    "from_trl",
    "make_judge",
    "prefer",
    "score",
]
