"""Checking images' stored files, recording what is bad, and repairing what the other files allow."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from studies import rights, storage
from studies.jobs import batches
from studies.jobs.pipeline import Pipeline, Save, Stage, chunks
from studies.models import Batch, Damage, Image, Signature, Study
from studies.models.job import ACTIVE
from studies.rights import Actor
from studies.services import audit, renditions
from studies.services.studies import lock

IMAGES_PER_JOB = 50
KINDS = (Batch.Kind.VERIFY, Batch.Kind.REPAIR)


@dataclass(frozen=True)
class Finding:
    image: Image
    damage: list[Damage]
    rebuilt: renditions.Files
    checksum: str  # of the good and the rebuilt renditions; empty if one is lost


def twins_among(images: Iterable[Image]) -> list[list[Image]]:
    groups = defaultdict(list)
    for image in images:
        groups[image.study_id, image.pixel_hash].append(image)
    return list(groups.values())


def file_problem(key: str, expected_hash: str) -> Damage.Problem | None:
    try:
        return None if storage.stored_hash(key) == expected_hash else Damage.Problem.DAMAGED
    except OSError:
        return Damage.Problem.MISSING


def examine(twins: Sequence[Image]) -> list[Finding]:
    checked = renditions.check(twins)
    files = checked.good | checked.rebuilt
    checksum = renditions.checksum(files) if len(files) == len(storage.RENDITIONS) else ""
    findings = []
    for image in twins:
        problems = {Damage.ORIGINAL: file_problem(image.original, image.original_hash), **checked.problems}
        damage = [
            Damage(image=image, file=file, problem=problem, rebuildable=file in checked.rebuilt)
            for file, problem in problems.items()
            if problem
        ]
        findings.append(Finding(image, damage, checked.rebuilt, checksum))
    return findings


def examine_all(images: QuerySet[Image], threads: int = 1) -> list[Finding]:
    with ThreadPoolExecutor(threads) as pool:
        return [finding for findings in pool.map(examine, twins_among(images)) for finding in findings]


@transaction.atomic
def record(study: Study, findings: list[Finding], *, repair: bool = False) -> list[Damage]:
    """Replace what is known of these images' damage. Returns the damage that was repaired."""
    lock(study)
    originals = dict(Image.objects.filter(pk__in=[f.image.pk for f in findings]).values_list("pk", "original"))
    current = [f for f in findings if originals.get(f.image.pk) == f.image.original]  # not erased or mended since
    known_bad = set(Damage.objects.filter(image__in=originals).values_list("image", flat=True))
    repaired = []
    for finding in current:
        image = finding.image
        if repair:
            renditions.save(study.pk, image.pixel_hash, finding.rebuilt)
            repaired += [damage for damage in finding.damage if damage.rebuildable]
        if image.pk in known_bad:
            if finding.checksum:
                search_again(Image.objects.filter(pk=image.pk))
            image.damage.all().delete()
        if remaining := [damage for damage in finding.damage if not (repair and damage.rebuildable)]:
            Damage.objects.bulk_create(remaining)
        if finding.checksum != image.checksum:
            Image.objects.filter(pk=image.pk).update(checksum=finding.checksum)
    return repaired


def unreadable(images: QuerySet[Image]) -> QuerySet[Image]:
    """Those that are known to have no pixels left."""
    lost = Damage.objects.filter(image=OuterRef("pk"), file=storage.WORKING, rebuildable=False)
    return images.filter(Exists(lost))


def search_again(images: QuerySet[Image]) -> None:
    """For before their damage is cleared: the duplicate search may have had to pass over the unreadable ones."""
    Signature.objects.filter(image__in=unreadable(images), keypoints=b"").delete()


def plan(study: Study) -> list[list[int]]:
    return chunks(study.images.order_by("pixel_hash").values_list("pk", flat=True), IMAGES_PER_JOB)


def note_start(user: Actor, study: Study, repair: bool) -> None:
    rights.require_role(user, study, rights.OWNERS)
    audit.record(study, user, "file repair started" if repair else "file check started", study.slug)


def verify_now(*, user: Actor, study: Study, repair: bool, threads: int) -> Iterator[tuple[int, list[Damage]]]:
    """In this process. Yields how many more images are done, and what was repaired among them."""
    note_start(user, study, repair)
    for ids in plan(study):
        findings = examine_all(study.images.filter(pk__in=ids), threads)
        yield len(ids), record(study, findings, repair=repair)


@transaction.atomic
def start_verification(*, user: Actor, study: Study, repair: bool) -> Batch:
    """As background work, unless the same is under way."""
    rights.require_role(user, study, rights.OWNERS)
    lock(study)
    kind = Batch.Kind.REPAIR if repair else Batch.Kind.VERIFY
    if (batch := study.batches.filter(kind=kind, state__in=ACTIVE).first()) is None:
        note_start(user, study, repair)
        batch = study.batches.create(kind=kind)
        batches.advance(batch)
    return batch


def pipeline(batch: Batch) -> Pipeline:
    work = partial(verify_images, repair=batch.kind == Batch.Kind.REPAIR)
    return Pipeline(batch.study, [Stage("Checking files", work, plan)])


def verify_images(study: Study, image_ids: list[int], *, repair: bool) -> Save:
    findings = examine_all(study.images.filter(pk__in=image_ids))
    return lambda: record(study, findings, repair=repair)
