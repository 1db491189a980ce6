"""Simulated cysts and mimics, planted into real lesions. No shape here is the detector's Gaussian template."""

import cv2
import numpy as np

from analysis.arrays import Floats, Integers, Mask, Rgb
from analysis.synthetic import add_hair

REACH = 24
Y, X = np.indices((2 * REACH + 1, 2 * REACH + 1)) - REACH


def ellipse(random: np.random.Generator, radius: float, stretch: float) -> Floats:
    """0 at a center that is off the pixel grid, and 1 on the ellipse."""
    angle = random.uniform(0, np.pi)
    y, x = (axis - random.uniform(-0.5, 0.5) for axis in (Y, X))
    return np.hypot((x * np.cos(angle) + y * np.sin(angle)) / stretch, y * np.cos(angle) - x * np.sin(angle)) / radius


def cyst(random: np.random.Generator) -> Floats:
    """A hazy disk, a cone or a bright core with a long skirt; 6 to 13 pixels across at half height."""
    r = ellipse(random, random.uniform(3, 6.5), random.uniform(1, 1.25))
    profile = (0.5 - 0.5 * np.tanh(2.5 * (r - 1)), np.clip(1 - r / 2, 0, 1), 1 / (1 + r**3))[random.integers(3)]
    return profile / profile.max() * random.uniform(0.18, 0.36)


def bubble(random: np.random.Generator) -> Floats:
    """A sharp glint, or a thin bright rim."""
    r = ellipse(random, random.uniform(1.5, 8), 1)
    return (r < 1 if random.random() < 0.5 else np.abs(r - 1) < 0.15) * random.uniform(0.3, 0.8)


def scale(random: np.random.Generator) -> Floats:
    """A ragged flake."""
    flake = ellipse(random, random.uniform(2, 5), random.uniform(1.2, 3)) + random.normal(0, 0.3, X.shape) < 1
    return cv2.GaussianBlur(flake * random.uniform(0.5, 1, X.shape), (0, 0), 0.9) * random.uniform(0.2, 0.45)


def plant(rgb: Rgb, lesion: Mask, seed: tuple[int, ...]) -> tuple[Rgb, Integers]:
    """The image with hair, up to 5 cysts, 5 bubbles and 5 flakes, saved as a JPEG; and the cysts' (x, y)."""
    random = np.random.default_rng(seed)
    haired = rgb.copy()
    add_hair(haired, random, 6)
    room = lesion & (haired == rgb).all(axis=2)
    room = cv2.erode(room.view(np.uint8), np.ones((21, 21), np.uint8))
    room[:REACH] = room[-REACH - 1 :] = room[:, :REACH] = room[:, -REACH - 1 :] = 0
    light = haired / 255
    cysts = []
    for shape in [cyst, bubble, scale] * 5:
        if len(free := np.argwhere(room)):
            y, x = free[random.integers(len(free))].tolist()
            cv2.circle(room, (x, y), 30, (0,), cv2.FILLED)
            tint = (1, 1, random.uniform(0.85, 1))
            light[y - REACH : y + REACH + 1, x - REACH : x + REACH + 1] += shape(random)[..., None] * tint
            if shape is cyst:
                cysts.append((x, y))
    saved = cv2.imencode(".jpg", (light.clip(0, 1) * 255).astype(np.uint8)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[
        1
    ]
    return np.asarray(cv2.imdecode(saved, cv2.IMREAD_COLOR_RGB)), np.array(cysts).reshape(-1, 2)
