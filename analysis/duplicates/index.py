"""Images' nearest neighbors by their descriptors, and which of those are close enough to be compared."""

from typing import Any

import numpy as np

from analysis.arrays import Flags, Floats, Integers

NEIGHBORS = 24
SHORTLIST = 10
ALWAYS_CLOSE = 0.97  # for a picture with so many copies that they are the crowd
LEAD = 0.25
FEW_IMAGES = 2000
LEAD_AMONG_FEW = 0.1


class Index:
    """Exact, so that the same images give the same pairs in whatever order they came."""

    def __init__(self, length: int) -> None:
        import faiss  # only the processes that search load it

        faiss.cvar.distance_compute_blas_threshold = 20  # at its default, a job's queries take four times as long
        self.vectors: Any = faiss.IndexIDMap(faiss.IndexFlatIP(length))

    def __len__(self) -> int:
        return int(self.vectors.ntotal)

    def add(self, ids: Integers, descriptors: Floats) -> None:
        self.vectors.add_with_ids(descriptors.astype(np.float32), ids.astype(np.int64))

    def nearest(self, descriptors: Floats, count: int = NEIGHBORS) -> tuple[Floats, Integers]:
        """Cosines and ids, each (descriptors, count), nearest first. Where the index runs out, the id is -1."""
        cosines, ids = self.vectors.search(descriptors.astype(np.float32), count)
        return np.where(ids < 0, -1, cosines), ids


def are_close(cosines: Floats, images: int) -> Flags:
    """Of each image's NEIGHBORS, the first of which is itself or a copy.

    The more images there are, the nearer a stranger comes. So a neighbor has to stand out from the later ones.
    Among few images, checking more takes only seconds.
    """
    crowd = np.median(cosines[:, SHORTLIST:], axis=1, keepdims=True)
    lead = LEAD_AMONG_FEW if images <= FEW_IMAGES else LEAD
    stands_out = (cosines - crowd > lead * (1 - crowd)) | (cosines > ALWAYS_CLOSE)
    return stands_out & (np.arange(cosines.shape[1]) <= SHORTLIST)
