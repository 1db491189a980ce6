"""What a classifier learns, and how it scores. Runs over splits and trained models both go through this."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeAlias

import numpy as np

from analysis.arrays import Array, Flags, Floats, Integers, Mask, Rgb, pack, unpack
from studies.core.errors import Refusal
from studies.images.measurements import Place
from studies.runs.parameters import P

Arrays: TypeAlias = dict[str, Array]
OWN_FEATURES = "features"  # among a lesion's inputs


class Unusable(Refusal):
    """The method cannot score this image. The message is the reason."""


@dataclass
class Lesion:
    """One photo with its border, in a study or outside one."""

    load: Callable[[], tuple[Rgb, Mask]]
    values: Mapping[str, Any] = field(default_factory=dict)
    """Of the study's variables."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """What the method pinned for it. Empty for an image that a trained model scores, but for a lab's own features."""
    description: Arrays = field(default_factory=dict)
    """What `describe` gave."""
    place: Place | None = None
    new_rows: list[Any] = field(default_factory=list)
    """What has been computed for it, and is worth storing."""

    @cached_property
    def pixels(self) -> tuple[Rgb, Mask]:
        return self.load()


@dataclass(frozen=True)
class Training:
    lesions: Iterable[Lesion]
    """They can be gone through once."""
    classes: Integers
    """Each one's place among the cohort's classes. Of two, 0 is the positive one."""
    groups: Integers
    number: int
    """Of the split or fold, for a seed. 0 for a whole cohort."""

    @property
    def positive(self) -> Flags:
        return self.classes == 0


@dataclass(frozen=True)
class Fitted:
    arrays: Arrays
    """All that `predict` needs, and nothing of any one image: this goes into model files."""
    held_out: Floats | None = None
    """A score for each training lesion that was found without it, for a run to choose its threshold on."""


@dataclass(frozen=True, kw_only=True)
class Learner(Generic[P]):
    describe: Callable[[Lesion, P], Arrays]
    """What is needed of one image, as flat arrays of numbers. It sees no class, and may raise `Unusable`."""
    fit: Callable[[Training, P], Fitted]
    predict: Callable[[Arrays, Iterable[Lesion], P], Floats]
    """A score for each, higher for the positive class. For more than two classes, (lesions, classes) of chances."""
    gives_chances: bool = True
    variables: Callable[[P], Iterable[str]] = lambda parameters: ()
    """The study's, that it reads."""
    takes_features: bool = False
    """Whether a lab's own features can be among its inputs."""
    needs: Callable[[P], dict[str, str]] = lambda parameters: {}
    """The versions of what `describe` depends on. A model is used only where they are the same."""


def pack_descriptions(described: Mapping[int, Arrays]) -> bytes:
    """As a job's output. They go by their member's id."""
    arrays: Arrays = {"members": np.array(list(described), int)}
    for name in next(iter(described.values()), {}):
        arrays[f"values {name}"] = np.concatenate([own[name] for own in described.values()])
        arrays[f"ends {name}"] = np.cumsum([len(own[name]) for own in described.values()])
    return pack(arrays, compress=False)


def unpack_descriptions(outputs: Iterable[bytes]) -> Iterator[tuple[int, Arrays]]:
    for arrays in map(unpack, outputs):
        names = [key.removeprefix("ends ") for key in arrays if key.startswith("ends ")]
        parts = {name: np.split(arrays[f"values {name}"], arrays[f"ends {name}"][:-1]) for name in names}
        for row, member in enumerate(arrays["members"].tolist()):
            yield member, {name: parts[name][row] for name in names}


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix} {name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix} "): array for name, array in arrays.items() if name.startswith(f"{prefix} ")}
