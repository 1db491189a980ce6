"""Lesion borders in the JSON files of annotation tools: labelme, COCO (which CVAT and Roboflow write), Label Studio."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import unquote

import cv2
import numpy as np

from analysis.arrays import Floats, Mask
from analysis.masks import resize_mask
from studies.core import diagnoses
from studies.core.errors import Refusal
from studies.formats import masks
from studies.formats.file_names import PICTURES, suffix
from studies.formats.pictures import check_size, working_shape
from studies.models import Border, Upload

Shape = tuple[int, int]
Painter = Callable[[Shape], Mask]  # takes the photo's rows and columns, and gives a mask at working size
FINER = 3  # polygons are drawn this much larger, so that a pixel counts if half of it is inside
LESION_WORDS = re.compile(r"lesion|l[äée]si[oó]n|tumou?r|mole|border|mask|foreground")
OTHER_THINGS = re.compile(r"background|skin$|hair|ruler|ink|bubble|marker|artifact|artefact|ignore")
BAD_JSON = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError, cv2.error)
NOTHING_DRAWN = (0, 0)
BOXES_ONLY = "It has only boxes or points, and a border needs a polygon or a brush."


class NoAnnotations(Refusal):
    pass


@dataclass
class Drawing:
    """What one person marked on one photo."""

    photo: str
    shape: Shape
    frame: str = ""
    annotator: str = ""
    task: str = ""  # Label Studio's number for the photo
    parts: dict[str, list[Painter]] = field(default_factory=lambda: defaultdict(list))  # by label

    def read(self) -> tuple[bytes, dict[str, Any]]:
        """As `read_mask` does."""
        try:
            check_size(*self.shape[::-1])
            painted = [paint(self.shape) for label in lesion_labels(list(self.parts)) for paint in self.parts[label]]
        except BAD_JSON:
            raise Refusal("Its outlines are damaged. Export them again.") from None
        return masks.described(np.logical_or.reduce(painted), self.shape, Border.Kind.LESION, self.frame, [])


def lesion_labels(labels: list[str]) -> list[str]:
    if not labels:
        raise Refusal(BOXES_ONLY)
    named = [label for label in labels if LESION_WORDS.search(label.casefold()) or diagnoses.find(label)]
    rest = [label for label in labels if not OTHER_THINGS.search(label.casefold())]
    if chosen := [label for label in named if label in rest] or (rest if len(rest) == 1 else []):
        return chosen
    if not rest:
        raise Refusal(f"It marks no lesion, only: {', '.join(labels)[:200]}.")
    raise Refusal(f"Which label is the lesion cannot be told: {', '.join(labels)[:200]}. Name that one `lesion`.")


def read_annotations(data: bytes) -> list[Drawing]:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        raise Refusal("The file is damaged: it is not JSON. Export it again.") from None
    first = document[0] if isinstance(document, list) and document else document
    keys = set(first) if isinstance(first, dict) else set()
    try:
        if {"shapes", "imagePath"} <= keys:
            return [from_labelme(document)]
        if {"images", "annotations"} <= keys:
            return list(from_coco(document))
        if {"data", "annotations"} <= keys:
            return [drawing for task in np.atleast_1d(document) for drawing in from_label_studio(task)]
        if {"id", "annotation_id"} <= keys:
            return [drawing for row in document for drawing in from_label_studio(in_full(row))]
    except BAD_JSON:
        raise Refusal("A part of the file is missing or damaged. Export it again.") from None
    raise NoAnnotations("Not outlines from labelme, COCO or Label Studio. From other tools, export masks as PNG.")


def polygon(points: Floats, shape: Shape) -> Mask:
    """Points are (x, y), with the photo's corner at 0."""
    rows, columns = working_shape(shape)
    scaled = np.reshape(points, (-1, 2)) * [columns * FINER / shape[1], rows * FINER / shape[0]] - 0.5
    if not np.isfinite(scaled).all() or np.abs(scaled).max() > 10**5:
        raise ValueError
    canvas = np.zeros((rows * FINER, columns * FINER), np.uint8)
    cv2.fillPoly(canvas, [np.rint(scaled * 16).astype(np.int32)], [255], shift=4)
    return cv2.resize(canvas, (columns, rows), interpolation=cv2.INTER_AREA) > 127


def from_labelme(document: dict[str, Any]) -> Drawing:
    """It shows photos upright, and its points name pixels, not their corners."""
    shape = int(document["imageHeight"]), int(document["imageWidth"])
    drawing = Drawing(document["imagePath"].replace("\\", "/").rpartition("/")[2], shape, Upload.MaskFrame.UPRIGHT)
    for part in document["shapes"]:
        points = np.array(part["points"], float) + 0.5
        if part.get("shape_type") == "circle":
            angles = np.linspace(0, 2 * np.pi, 360)
            points = points[0] + np.hypot(*(points[1] - points[0])) * np.c_[np.cos(angles), np.sin(angles)]
        if part.get("shape_type") in (None, "polygon", "circle"):
            drawing.parts[str(part["label"])].append(partial(polygon, points))
    return drawing


def from_coco(document: dict[str, Any]) -> Iterator[Drawing]:
    labels = {category["id"]: str(category["name"]) for category in document.get("categories", ())}
    photos = {photo["id"]: photo for photo in document["images"]}
    drawings: dict[Any, Drawing] = {}
    for part in document["annotations"]:
        photo = photos[part["image_id"]]
        outline = part.get("segmentation")
        shape = int(photo["height"]), int(photo["width"])
        drawing = drawings.setdefault(part["image_id"], Drawing(str(photo["file_name"]), shape))
        if isinstance(outline, dict):
            painters = [partial(coco_runs, outline["counts"])]
        else:
            painters = [partial(polygon, np.array(points, float)) for points in outline or ()]
        if painters:
            drawing.parts[labels.get(part.get("category_id"), "lesion")] += painters
    yield from drawings.values()


def from_runs(values: Any, lengths: Any, size: int) -> Mask:
    if min(lengths) < 0 or sum(lengths) != size:
        raise ValueError
    return np.repeat(values, lengths)


def coco_runs(counts: list[int] | str, shape: Shape) -> Mask:
    """Alternating runs of background and mask, down each column."""
    lengths = list(unpacked_counts(counts)) if isinstance(counts, str) else counts
    pixels = from_runs(np.arange(len(lengths)) % 2 == 1, lengths, shape[0] * shape[1])
    return resize_mask(np.ascontiguousarray(pixels.reshape(shape[::-1]).T), working_shape(shape))


def unpacked_counts(text: str) -> list[int]:
    """Five bits a character, and a sixth that says more follow. From the fourth on, counts are differences."""
    counts: list[int] = []
    value = shift = 0
    for bits in (ord(character) - 48 for character in text):
        value |= (bits & 31) << shift
        shift += 5
        if not bits & 32:
            value -= (1 << shift) if bits & 16 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def in_full(row: dict[str, Any]) -> dict[str, Any]:
    """A row of Label Studio's JSON-MIN as a task of its JSON."""
    parts = [part for own in row.values() if isinstance(own, list) for part in own if isinstance(part, dict)]
    texts = {key: text for key, text in row.items() if isinstance(text, str) and not key.endswith("_at")}
    return {"id": row["id"], "data": texts, "annotations": [{"result": [part | {"value": part} for part in parts]}]}


def from_label_studio(task: dict[str, Any]) -> Iterator[Drawing]:
    """A task with no outline gives an empty drawing, which still tells whose the masks of that task are."""
    texts = [text for text in task["data"].values() if isinstance(text, str)]
    address = task.get("file_upload") or next((text for text in texts if suffix(text) in PICTURES), texts[0])
    photo = unquote(re.split(r"[/=]", address)[-1])
    number = str(task.get("id", ""))
    done = [own for own in task["annotations"] if not own.get("was_cancelled") and sized_parts(own)]
    if not done:
        yield Drawing(photo, NOTHING_DRAWN, task=number)
    for annotation in done:
        parts = sized_parts(annotation)
        who = annotation.get("completed_by")
        shape = int(parts[0]["original_height"]), int(parts[0]["original_width"])
        drawing = Drawing(photo, shape, task=number)
        if len(done) > 1:
            drawing.annotator = f"annotator{who['id'] if isinstance(who, dict) else who}"
        for value in (part["value"] for part in parts):
            label = str((value.get("polygonlabels") or value.get("brushlabels") or ["lesion"])[0])
            if "points" in value:  # in percent
                drawing.parts[label].append(partial(polygon, np.array(value["points"], float) * shape[::-1] / 100))
            elif "rle" in value:
                drawing.parts[label].append(partial(brush_runs, value["rle"]))
        yield drawing


def sized_parts(annotation: dict[str, Any]) -> list[dict[str, Any]]:
    return [part for part in annotation.get("result", ()) if "original_width" in part]


def brush_runs(packed: list[int], shape: Shape) -> Mask:
    """Label Studio's stream of bits: a header, then runs that repeat one RGBA byte or list several."""
    bits = "".join(f"{byte:08b}" for byte in bytes(packed))
    place = 0

    def take(count: int) -> int:
        nonlocal place
        place += count
        return int(bits[place - count : place], 2)

    size = take(32)
    width = take(5) + 1
    length_widths = [take(4) + 1 for _ in range(4)]
    values = []
    lengths = []
    done = 0
    while done < size:
        repeats = take(1)
        length = take(length_widths[take(2)]) + 1
        values += [take(width) > 127 for _ in range(1 if repeats else length)]
        lengths += [length] if repeats else [1] * length
        done += length
    alpha = from_runs(values, lengths, shape[0] * shape[1] * 4)[3::4]
    return resize_mask(np.ascontiguousarray(alpha.reshape(shape)), working_shape(shape))
