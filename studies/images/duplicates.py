"""The near-duplicate search, and people's verdicts on what it flags."""

import json
from contextlib import suppress
from typing import TypedDict

import numpy as np
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.template.defaultfilters import pluralize

from analysis.arrays import Array
from analysis.duplicates.index import are_close
from analysis.duplicates.keypoints import KEYPOINT, LEAST_MATCHES, keypoints, most_matches
from studies.core import audit, bulk, rights
from studies.core.actors import Actor
from studies.core.edits import Seen, own_changes
from studies.core.errors import Refusal
from studies.core.paging import chunks
from studies.core.studies import lock
from studies.images import damage, looks, neighbors, renditions
from studies.jobs import batches
from studies.jobs.pipeline import Pipeline, Save, Stage, outputs
from studies.models import Batch, DuplicatePair, Image, Signature, Study
from studies.models.job import ACTIVE

IMAGES_PER_JOB = 60


class Shortlist(TypedDict):
    images: list[int]
    pairs: list[tuple[int, int]]  # of one of them, and a close neighbor


def unsearched(study: Study) -> QuerySet[Image]:
    """The two counts read only indexes, and most often show that there is none."""
    if study.images.count() == study.signatures.filter(searched__in=[True]).count():
        return Image.objects.none()
    return study.images.exclude(signature__searched=True)


@transaction.atomic
def start_search(study: Study) -> Batch | None:
    """The search that is under way, or a new one, or None if every image has been through one."""
    lock(study)
    batch = study.batches.filter(kind=Batch.Kind.DUPLICATES, state__in=ACTIVE).first()
    if batch is None and unsearched(study).exists():
        batches.advance(batch := study.batches.create(kind=Batch.Kind.DUPLICATES))
    return batch


def require_searched(study: Study) -> None:
    if count := unsearched(study).count():
        raise Refusal(
            f"The duplicate search has {count:,} image{pluralize(count)} to go, and a cohort needs its result to keep"
            " duplicates on one side of each split. Try again when it is done."
        )


def pipeline(batch: Batch) -> Pipeline:
    stages = [
        Stage("sign", "Looking at images", lambda batch, ids: sign(batch.study, ids), plan_signing),
        Stage("shortlist", "Finding look-alikes", shortlist, plan_shortlists),
        Stage("check", "Comparing", compare, lambda batch: map(json.loads, outputs(batch, "shortlist"))),
        Stage("finish", "Finishing", catch_up),
    ]
    return Pipeline(batch, stages, priority=6)


def plan_signing(batch: Batch) -> list[list[int]]:
    return chunks(batch.study.images.filter(signature=None).values_list("pk", flat=True), 25)


def sign(study: Study, image_ids: list[int]) -> Save:
    """For images that no upload has looked at. One with no pixels left is recorded as damaged."""
    seen = {}
    unreadable = []
    for image in list(Image.objects.filter(pk__in=image_ids)):
        try:
            seen[image] = looks.look_at(renditions.working_image(study.pk, image.pixel_hash))
            image.doubt = seen[image].doubt
        except renditions.Unreadable:
            unreadable.append(image.pk)
    findings = damage.examine_all(Image.objects.filter(pk__in=unreadable))

    def save() -> None:
        damage.record(study, findings)
        now = dict(Image.objects.filter(pk__in=image_ids).values_list("pk", "pixel_hash"))
        kept = {image: look for image, look in seen.items() if now.get(image.pk) == image.pixel_hash}
        bulk.update(Image, kept, ["doubt"])
        looks.store(study, kept)
        blank = {"study": study, "descriptor": bytes(looks.DESCRIPTOR.itemsize), "keypoints": b""}
        lost = [Signature(image_id=pk, **blank) for pk in unreadable if pk in now]
        Signature.objects.bulk_create(lost, ignore_conflicts=True)

    return save


def require_signed(study: Study) -> None:
    """So that no rule takes an image that is yet to be looked at for one that has no doubt."""
    if study.images.filter(doubt=None, signature=None).exists() and (search := start_search(study)):
        raise batches.NotReady("Some images have no doubt yet.", search)


def plan_shortlists(batch: Batch) -> list[list[int]]:
    waiting = batch.study.signatures.filter(searched=False).order_by("pk")
    return chunks(waiting.values_list("image", flat=True), IMAGES_PER_JOB)


def close_pairs(study: Study, image_ids: list[int]) -> set[tuple[int, int]]:
    own = dict(Signature.objects.filter(image__in=image_ids).values_list("image", "descriptor"))
    if not own:
        return set()
    cosines, others = neighbors.nearest(study, own.values())
    rows = zip(own, others, are_close(cosines, study.signatures.count()), strict=True)
    return {(min(a, b), max(a, b)) for a, ids, close in rows for b in ids[close].tolist() if b not in (a, -1)}


def keypoints_of(study: Study, image_ids: set[int]) -> tuple[dict[int, Array], dict[int, bytes]]:
    """Also those of them that are not stored yet."""
    found = {}
    new = {}
    rows = Signature.objects.filter(image__in=image_ids).values_list("image", "image__pixel_hash", "keypoints")
    for pk, pixel_hash, data in list(rows):
        with suppress(renditions.Unreadable):
            if data is None:
                data = new[pk] = keypoints(renditions.working_image(study.pk, pixel_hash)).tobytes()
            found[pk] = np.frombuffer(data, KEYPOINT)
    return found, new


def store_keypoints(found: dict[int, bytes]) -> None:
    for pk, data in found.items():
        Signature.objects.filter(image=pk).update(keypoints=data)


def shortlist(batch: Batch, image_ids: list[int]) -> Save:
    """Also finds these images' keypoints, which the jobs that compare would otherwise each find of their neighbors."""
    pairs = sorted(close_pairs(batch.study, image_ids))
    paired = {pk for pair in pairs for pk in pair}
    _, new_points = keypoints_of(batch.study, paired.intersection(image_ids))

    def save() -> bytes:
        store_keypoints(new_points)
        return json.dumps(Shortlist(images=image_ids, pairs=pairs)).encode()

    return save


def compare(batch: Batch, listed: Shortlist) -> Save:
    close = {(a, b) for a, b in listed["pairs"]}
    close -= set(DuplicatePair.objects.filter(second__in={b for _, b in close}).values_list("first", "second"))
    points, new_points = keypoints_of(batch.study, {pk for pair in close for pk in pair})
    pairs = {}
    for a, b in (pair for pair in close if points.keys() >= set(pair)):
        matches = most_matches(points[a], points[b])
        if matches >= LEAST_MATCHES:
            pairs[a, b] = matches

    def save() -> None:
        hashes = dict(
            Image.objects.filter(pk__in={pk for pair in pairs for pk in pair}).values_list("pk", "pixel_hash")
        )
        DuplicatePair.objects.bulk_create(
            (
                DuplicatePair(first_id=a, second_id=b, matches=matches, verdict=first_verdict(hashes[a] == hashes[b]))
                for (a, b), matches in sorted(pairs.items())
                if a in hashes and b in hashes
            ),
            ignore_conflicts=True,
        )
        store_keypoints(new_points)
        Signature.objects.filter(image__in=listed["images"]).update(searched=True)

    return save


def first_verdict(identical: bool) -> str:
    return DuplicatePair.Verdict.CONFIRMED if identical else DuplicatePair.Verdict.FLAGGED


def catch_up(batch: Batch, _: None) -> Save:
    """Images that arrived during this search get one of their own."""

    def save() -> None:
        lock(batch.study)
        if unsearched(batch.study).exists():
            batches.advance(batch.study.batches.create(kind=Batch.Kind.DUPLICATES))

    return save


def undecided(pairs: QuerySet[DuplicatePair]) -> QuerySet[DuplicatePair]:
    """Flagged pairs, less those of one lesion or patient: they stay on one side whatever the verdict."""
    related = DuplicatePair.objects.filter(
        Q(first__lesion=F("second__lesion")) | Q(first__patient=F("second__patient"))
    )
    return pairs.filter(~Exists(related.filter(pk=OuterRef("pk"))), verdict=DuplicatePair.Verdict.FLAGGED)


@transaction.atomic
def judge_pair(*, user: Actor, pair: DuplicatePair, verdict: str, seen: Seen = None) -> None:
    rights.require(rights.duplicate_pairs(user), pair.pk)
    if verdict not in DuplicatePair.Verdict.values:
        raise Refusal(f"The verdict is one of {', '.join(DuplicatePair.Verdict.values)}.")
    lock(pair.first.study)
    pair.refresh_from_db()
    if own_changes({"verdict": pair.verdict}, {"verdict": verdict}, seen):
        audit.record(pair.first.study, user, "duplicate judged", f"{pair.first} {pair.second}", pair.verdict, verdict)
        pair.verdict = verdict
        pair.save(update_fields=["verdict"])
