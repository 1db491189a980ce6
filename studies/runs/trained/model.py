"""A trained model, ready to score: from its record, or from its file."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import ValidationError

from analysis.arrays import Floats, unpack
from analysis.duplicates import copies
from analysis.evaluation.calibration import calibrated
from studies.core.errors import Refusal
from studies.formats.archives import open_zip, read_member
from studies.formats.streams import zip_stream
from studies.models import TrainedModel, Variable
from studies.models.schemas import ModelCard, adapter
from studies.runs import registry
from studies.runs.learner import Arrays, Learner, Lesion, under
from studies.runs.parameters import Parameters, resolve
from studies.runs.trained import usual
from studies.runs.trained.seen import Seen

FORMAT = "dermastudy model 1"
CARD = "model.json"
ARRAYS = "arrays.npz"
SUMS = "SHA256SUMS"
MOST_BYTES = 200 * 10**6
LEARNED = "learned"
SEEN = "seen"
PHOTO_HASHES = "photo hashes"  # files of release 0.2 have none
RESEARCH_ONLY = "For research use only. It is no medical device, and must not guide the care of a patient."
NOT_A_MODEL = "This is no dermastudy model file, or it is damaged"
BROKEN = (
    KeyError,
    IndexError,
    TypeError,
    ValueError,
    AttributeError,
    OSError,
    EOFError,
    MemoryError,
    zipfile.BadZipFile,
)


@dataclass(frozen=True)
class Scored:
    chances: Floats  # of two classes, only the positive one's
    watched: Floats
    outside: list[str]


@dataclass(frozen=True)
class Model:
    card: ModelCard
    data: bytes

    @cached_property
    def arrays(self) -> Arrays:
        return unpack(self.data)

    @cached_property
    def learner(self) -> Learner[Any]:
        if (learner := registry.get(self.card["method"]).learner) is None:
            raise Refusal(f"The installed {self.card['method']} has no `fit` and `predict`, so it cannot use a model.")
        return learner

    @cached_property
    def parameters(self) -> Parameters:
        return resolve(registry.get(self.card["method"]).parameters, self.card["parameters"])

    @property
    def seen(self) -> Seen:
        return Seen(self.card["salt"], self.arrays[SEEN], self.arrays.get(PHOTO_HASHES))

    @property
    def variables(self) -> list[Variable]:
        return [Variable(**definition) for definition in self.card["variables"]]

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.card, sort_keys=True).encode() + self.data).hexdigest()

    def check_installation(self) -> None:
        here = self.learner.needs(self.parameters)
        if differing := [
            what for what in {*here, *self.card["needs"]} if here.get(what) != self.card["needs"].get(what)
        ]:
            raise Refusal(
                f"The model was trained with other {min(differing)} than this installation has, so its scores would be"
                f" wrong. Use it with dermastudy {self.card['software'].get('dermastudy')} and the same plug-ins, or"
                " train it anew."
            )

    def score(self, lesion: Lesion) -> Scored:
        """One at a time, so that a score never depends on what else is scored. It may raise `Unusable`."""
        card = self.card
        watched = usual.watched_values(lesion)
        lesion.description = self.learner.describe(lesion, self.parameters)
        try:
            raw = self.learner.predict(under(LEARNED, self.arrays), [lesion], self.parameters)
            chances = np.ravel(calibrated(raw, card["gives_chances"], card["slope"], card["intercept"]))
            if not np.isfinite(chances).all() or len(chances) != len(self.scored_classes):
                raise ValueError
        except BROKEN:
            raise Refusal(f"{NOT_A_MODEL}: its arrays do not fit the method {card['method']}.") from None
        return Scored(chances, watched, usual.outside(card["usual"], watched))

    @property
    def scored_classes(self) -> Sequence[str]:
        return self.card["classes"][:1] if len(self.card["classes"]) == 2 else self.card["classes"]

    def called(self, chances: Floats) -> int:
        """The class's place."""
        return int(chances.argmax()) if len(chances) > 1 else int(chances[0] < (self.card["threshold"] or 0))

    def as_file(self) -> Iterator[bytes]:
        return zip_stream([(CARD, [json.dumps(self.card, indent=2, sort_keys=True).encode()]), (ARRAYS, [self.data])])


def from_record(record: TrainedModel) -> Model:
    if record.withdrawn:
        raise Refusal(
            f"The model {record} was erased, because a patient it learned from withdrew consent. Train it anew."
        )
    if record.data is None or record.card is None:
        raise Refusal(f"The model {record} has not finished training. Its page can go on with that, or delete it.")
    return Model(record.card, bytes(record.data))


def from_file(data: bytes) -> Model:
    """It is read as JSON and as plain arrays, so nothing in it can run."""
    if len(data) > MOST_BYTES:
        raise Refusal(f"A model file has up to {MOST_BYTES // 10**6} MB.")
    try:
        with open_zip(io.BytesIO(data), MOST_BYTES) as archive:
            parts = {name: read_member(archive, archive.getinfo(name)) for name in (CARD, ARRAYS, SUMS)}
        if any(
            f"{hashlib.sha256(parts[name]).hexdigest()}  {name}".encode() not in parts[SUMS] for name in (CARD, ARRAYS)
        ):
            raise Refusal("a checksum is wrong")
        card = json.loads(parts[CARD])
        if card["format"] != FORMAT:
            raise Refusal("its format is unknown here. A later dermastudy may read it")
        adapter(ModelCard).validate_python(card)
        open_zip(io.BytesIO(parts[ARRAYS]), MOST_BYTES).close()
        model = Model(card, parts[ARRAYS])
        is_whole = model.arrays[SEEN].dtype == np.uint64 and model.arrays[SEEN].ndim == 1
        if (hashes := model.arrays.get(PHOTO_HASHES)) is not None:
            is_whole &= hashes.dtype == np.uint64 and hashes.shape[1:] == (copies.WORDS,)
        if not is_whole or b"\\u0000" in parts[CARD] or (card["threshold"] is None) != (len(card["classes"]) > 2):
            raise ValueError
    except (*BROKEN, ValidationError, RecursionError):
        raise Refusal(f"{NOT_A_MODEL}.") from None
    except Refusal as refusal:
        raise Refusal(f"{NOT_A_MODEL}: {str(refusal)[0].lower()}{str(refusal)[1:].rstrip('.')}.") from None
    if len(card["classes"]) > 2 and not registry.get(card["method"]).takes_many_classes:
        raise Refusal(f"{NOT_A_MODEL}: {card['method']} takes two classes.")
    return model
