"""Builds the duplicate search's vocabulary from synthetic lesions: `python -m training.vocabulary`.

Stored signatures depend on it, so a new vocabulary needs a migration that deletes them.
"""

from pathlib import Path

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from analysis.arrays import pack
from analysis.duplicates.keypoints import keypoints, unit_vectors
from analysis.synthetic import synthetic_lesion

WORDS = 1024


def main() -> None:
    found = [keypoints(synthetic_lesion(seed, ("melanoma", "nevus")[seed % 2])[0]) for seed in range(200)]
    vectors = unit_vectors(np.concatenate(found)["descriptor"])
    words = MiniBatchKMeans(WORDS, batch_size=4096, random_state=0).fit(vectors).cluster_centers_
    planes = np.linalg.qr(np.random.default_rng(0).standard_normal((128, 64)))[0]
    path = Path(__file__).parent.parent / "analysis" / "duplicates" / "vocabulary.npz"
    path.write_bytes(pack({"words": words.astype(np.float16), "planes": planes.astype(np.float32)}))


if __name__ == "__main__":
    main()
