"""A pretrained image model's features of a lesion. Needs the `embedding` extra."""

import hashlib
from functools import lru_cache
from importlib.util import find_spec

import cv2
import numpy as np

from analysis.arrays import Floats, Mask, Rgb

VERSION = "1"  # raise it when the crops or the pooling change, so that stored features are not reused
SIDE = 224
MEAN, SPREAD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)
MARGINS = (0.0, 0.25)  # a tight crop shows the structures, and a wide one the border against the skin


def installed() -> bool:
    return bool(find_spec("torch") and find_spec("transformers"))


def crop(rgb: Rgb, mask: Mask, margin: float) -> Rgb:
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    wider, taller = round(width * margin), round(height * margin)
    box = rgb[max(y - taller, 0) : y + height + taller, max(x - wider, 0) : x + width + wider]
    return cv2.resize(box, (SIDE, SIDE), interpolation=cv2.INTER_AREA if min(box.shape[:2]) > SIDE else cv2.INTER_CUBIC)


class Encoder:
    def __init__(self, name: str) -> None:
        """`name` is a model on Hugging Face, or a folder. Only safetensors are read, and none of its code is run."""
        from transformers import AutoModel, logging  # optional

        logging.disable_progress_bar()
        self.model = AutoModel.from_pretrained(name, use_safetensors=True, trust_remote_code=False).eval()
        digest = hashlib.sha256()
        for weights in self.model.state_dict().values():
            digest.update(weights.float().numpy().tobytes())
        self.fingerprint = digest.hexdigest()[:16]

    def features(self, rgb: Rgb, mask: Mask) -> Floats:
        """For each crop: the first token, then the mean of the others. Each is the mean of two opposite views."""
        import torch  # optional

        crops = [crop(rgb, mask, margin) for margin in MARGINS]
        views = np.stack([view for image in crops for view in (image, image[::-1, ::-1])])
        batch = ((views.astype(np.float32) / 255 - MEAN) / SPREAD).transpose(0, 3, 1, 2)
        with torch.inference_mode():
            hidden = self.model(pixel_values=torch.from_numpy(batch.copy()).to(self.model.dtype)).last_hidden_state
        states = hidden.float().numpy()
        is_map = states.ndim == 4  # as a convolutional network gives, with no first token
        pooled = states.mean(axis=(2, 3)) if is_map else np.hstack([states[:, 0], states[:, 1:].mean(axis=1)])
        return pooled.reshape(len(crops), 2, -1).mean(axis=1).ravel()


@lru_cache(maxsize=1)
def encoder(name: str) -> Encoder:
    return Encoder(name)
