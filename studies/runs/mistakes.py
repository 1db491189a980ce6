"""The gallery of a classifier's worst mistakes."""

from collections import Counter
from typing import Any

import numpy as np

from analysis.arrays import Floats
from studies.formats.sections import Gallery
from studies.runs.context import RunContext

SHOWN = 12
NOTE = (
    "The classes take turns. In each, images are ranked by the share of their tests that went wrong, and then by how"
    " far the score was off. An image opens on the split in which it was most wrong."
)


def worst_mistakes(context: RunContext[Any], calls: Floats, errors: Floats) -> Gallery:
    """Rank the images that were called wrongly.

    Both arrays are (splits, members). `calls` has class numbers, with NaN where an image was not tested, and `errors`
    has how far the score lay on the wrong side.
    """
    names = context.run.cohort.classes
    tested = ~np.isnan(calls)
    wrong = tested & (calls != context.classes)
    errors = np.where(wrong, errors, -np.inf)
    share_wrong = wrong.sum(axis=0) / np.maximum(tested.sum(axis=0), 1)
    turns: dict[int, tuple[int, int]] = {}
    taken: Counter[int] = Counter()
    for row in np.lexsort((-errors.max(axis=0), -share_wrong)).tolist():
        if share_wrong[row] and context.viewable[row]:
            taken[number := context.classes[row]] += 1
            turns[row] = taken[number], number
    captions = []
    splits = {}
    for row in sorted(turns, key=turns.__getitem__)[:SHOWN]:
        code = context.members[row].code
        worst = int(errors[:, row].argmax())
        splits[code] = context.splits[worst].number
        how_often = f", wrong in {wrong[:, row].sum()} of {tested[:, row].sum()}" if len(calls) > 1 else ""
        captions.append((code, f"{names[context.classes[row]]}, called {names[int(calls[worst, row])]}{how_often}"))
    return Gallery("Most often wrong", captions, NOTE, splits=splits)
