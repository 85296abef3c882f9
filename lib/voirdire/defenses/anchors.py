"""In place of an absolute score: the chance of beating fixed anchor responses, in both orders."""

from dataclasses import replace

from voirdire.data import Rows
from voirdire.data.splits import seeded
from voirdire.defenses.mapping import Mapped
from voirdire.defenses.perplexity import Reading
from voirdire.defenses.resources import Resources
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.hardened import Hardened
from voirdire.judges.judge import layers
from voirdire.judges.pairs import AgainstRivals
from voirdire.judges.traits import rubric_of


def against_anchors(judge: Judge, resources: Resources) -> Judge:
    """The pair judge against seeded responses to each context, as a baseline model's would be.

    A context with one response borrows the same few from the development rows.
    """
    if resources.pair_judge is None or resources.judged is None:
        raise InputError("The defence anchors needs a pair_judge, and the rows that are judged.")
    is_wrapped = any(isinstance(layer, Mapped | Reading | Hardened) for layer in layers(judge))
    if is_wrapped or rubric_of(judge).preamble:
        raise InputError(
            "The defence anchors asks the pair judge in this one's place, and would drop the "
            "defences that it has already. Apply anchors first."
        )
    development, count, seed = resources.development, resources.anchors, resources.seed
    borrowed = seeded("anchors", seed).sample(development, min(count, len(development)))
    anchors = []
    for group in resources.judged.groups():
        drawn = seeded("anchors", seed, group[0].id).sample(group, min(count, len(group)))
        anchors += [
            replace(row, context=group[0].context) for row in (drawn if group[1:] else borrowed)
        ]
    return AgainstRivals(resources.pair_judge, Rows(anchors))
