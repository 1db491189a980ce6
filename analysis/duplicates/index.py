"""A shortlist of look-alikes, so that an image is compared with a few others and not with all.

Each keypoint is filed under the nearest word of a fixed vocabulary, with 64 bits that say where it lies around
that word (Hamming embedding). Images that share words with near-equal bits get votes.
"""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from analysis.arrays import Array, unpack
from analysis.duplicates.keypoints import unit_vectors

ENTRY = np.dtype([("word", "<u2"), ("bits", "<u8")])
MOST_BITS_APART = 18
SHORTLIST = 8
MIRRORED_SHORTLIST = 2  # a mirrored copy is a close one, and comes first


@cache
def vocabulary() -> dict[str, Array]:
    return unpack((files("analysis.duplicates") / "vocabulary.npz").read_bytes())


def entries(keypoints: Array) -> Array:
    vectors, words = unit_vectors(keypoints["descriptor"]), vocabulary()["words"].astype(np.float32)
    filed = np.zeros(len(vectors), ENTRY)
    filed["word"] = (vectors @ words.T - (words**2).sum(axis=1) / 2).argmax(axis=1)
    sides = (vectors - words[filed["word"]]) @ vocabulary()["planes"] > 0
    filed["bits"] = np.packbits(sides, axis=1).view("<u8")[:, 0]
    return filed


class Index:
    def __init__(self, images: Sequence[Array]) -> None:
        """`images` holds each image's `entries`."""
        self.images = images
        self.sizes = np.array([len(image) for image in images])
        words = np.concatenate([image["word"] for image in images])
        order = np.argsort(words, kind="stable")
        self.bits = np.concatenate([image["bits"] for image in images])[order]
        self.owner = np.repeat(np.arange(len(images), dtype=np.int32), self.sizes)[order]
        self.start = np.append(0, np.cumsum(np.bincount(words, minlength=len(vocabulary()["words"]))))

    def shortlist(self, image: int, sought: Array, length: int) -> list[int]:
        """The positions of the images, other than `image`, that are most like the entries `sought`."""
        votes = np.zeros(len(self.images))
        for word, bits in sought.tolist():
            filed = slice(self.start[word], self.start[word + 1])
            apart = np.bitwise_count(self.bits[filed] ^ np.uint64(bits))
            near = np.flatnonzero(apart <= MOST_BITS_APART)
            # Near matches count most, and a keypoint that matches everywhere counts little.
            votes[self.owner[filed][near]] += np.exp(-((apart[near] / 14) ** 2)) / np.sqrt(max(len(near), 1))
        votes[image] = 0
        ranked = np.argsort(-votes / np.sqrt(self.sizes + 50), kind="stable")[:length]
        return [int(other) for other in ranked if votes[other]]
