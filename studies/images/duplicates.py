"""The near-duplicate search, and people's verdicts on what it flags."""

import numpy as np
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.template.defaultfilters import pluralize

from analysis.arrays import Array
from analysis.duplicates.index import ENTRY, MIRRORED_SHORTLIST, SHORTLIST, Index, entries
from analysis.duplicates.keypoints import KEYPOINT, LEAST_MATCHES, agreeing_matches, keypoints, mirrored
from studies.core import audit, rights
from studies.core.actors import Actor
from studies.core.edits import Seen, own_changes
from studies.core.errors import Refusal
from studies.core.paging import chunks
from studies.core.studies import lock
from studies.images import damage, renditions
from studies.jobs import batches
from studies.jobs.pipeline import Pipeline, Save, Stage
from studies.models import Batch, DuplicatePair, Image, Signature, Study
from studies.models.job import ACTIVE


def unsearched(study: Study) -> QuerySet[Image]:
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
        Stage("sign", "Finding keypoints", sign, plan_signing),
        Stage("compare", "Comparing", compare, plan_comparing),
        Stage("finish", "Finishing", catch_up),
    ]
    return Pipeline(batch, stages, priority=6)


def plan_signing(batch: Batch) -> list[list[int]]:
    return chunks(batch.study.images.filter(signature=None).values_list("pk", flat=True), 25)


def sign(batch: Batch, image_ids: list[int]) -> Save:
    """An image with no pixels left gets no keypoints, and is recorded as damaged, so that no cohort takes it."""
    signatures, unreadable = {}, []
    for pk, pixel_hash in list(Image.objects.filter(pk__in=image_ids).values_list("pk", "pixel_hash")):
        try:
            found = keypoints(renditions.working_image(batch.study_id, pixel_hash))
        except renditions.Unreadable:
            found = np.zeros(0, KEYPOINT)
            unreadable.append(pk)
        signatures[pk] = Signature(image_id=pk, keypoints=found.tobytes(), entries=entries(found).tobytes())
    findings = damage.examine_all(Image.objects.filter(pk__in=unreadable))

    def save() -> None:
        damage.record(batch.study, findings)
        remaining = Image.objects.filter(pk__in=signatures).values_list("pk", flat=True)
        Signature.objects.bulk_create([signatures[pk] for pk in remaining], ignore_conflicts=True)

    return save


def plan_comparing(batch: Batch) -> list[list[int]]:
    signatures = Signature.objects.filter(image__study=batch.study_id)
    # Each job builds the study's index, so jobs grow with the study to keep that cost per image flat.
    return chunks(signatures.filter(searched=False).values_list("image", flat=True), max(100, signatures.count() // 20))


def compare(batch: Batch, image_ids: list[int]) -> Save:
    signatures = Signature.objects.filter(image__study=batch.study_id)
    rows = list(signatures.order_by("image").values_list("image", "entries"))
    ids, wanted, pairs = [pk for pk, _ in rows], set(image_ids), dict[tuple[int, int], int]()
    index = Index([np.frombuffer(data, ENTRY) for _, data in rows] or [np.zeros(0, ENTRY)])
    for position, pk in enumerate(ids):
        if pk not in wanted or (own := stored_keypoints([pk]).get(pk)) is None:
            continue
        flipped = mirrored(own)
        views = ((own, index.images[position], SHORTLIST), (flipped, entries(flipped), MIRRORED_SHORTLIST))
        for points, filed, length in views:
            others = [ids[other] for other in index.shortlist(position, filed, length)]
            for other, theirs in stored_keypoints(others).items():
                first, second = sorted((pk, other))
                matches = max(agreeing_matches(points, theirs), pairs.get((first, second), 0))
                if matches >= LEAST_MATCHES:
                    pairs[first, second] = matches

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
        Signature.objects.filter(image__in=image_ids).update(searched=True)

    return save


def first_verdict(identical: bool) -> str:
    return DuplicatePair.Verdict.CONFIRMED if identical else DuplicatePair.Verdict.FLAGGED


def stored_keypoints(image_ids: list[int]) -> dict[int, Array]:
    rows = Signature.objects.filter(image__in=image_ids).values_list("image", "keypoints")
    return {pk: np.frombuffer(data, KEYPOINT) for pk, data in rows}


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
