"""Which of a cohort's images may be published: a person cleared the photo, and its patient and license permit it."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from studies.core import audit, diagnoses, rights
from studies.core.actors import Actor, account_of
from studies.core.errors import Refusal
from studies.core.paging import paged
from studies.core.studies import lock
from studies.exports.releases.licenses import read_license
from studies.images import consent, details, renewal, rules, variables
from studies.images.rules import stored_text
from studies.images.shared_ids import namesakes
from studies.images.take_downs import raise_notices
from studies.images.variables import CONSENT
from studies.models import AuditEvent, Clearance, Cohort, Damage, DeletedImage, Image, Site, Study, TakeDown

NOT_REVIEWED = "nobody has looked at the photo yet"
NOT_ASKED = "the patient's permission is not recorded"
REFUSED = "the patient does not permit it"
CORRECTED = "its diagnosis or class was corrected after the cohort was frozen"
SHARE_ALIKE = "its license is a share-alike one, which ISIC does not take"


def images_of(cohort: Cohort) -> QuerySet[Image]:
    return Image.objects.filter(cohort_members__cohort=cohort)


def refused_pictures(study: Study) -> set[str]:
    """Return the pixel hashes of refusers' photos, deleted ones too. A “no” holds for every copy of a picture."""
    present = study.images.alias(answer=stored_text("values", CONSENT)).filter(answer=consent.NO)
    deleted = DeletedImage.objects.filter(site__study=study, refused=True)
    return {pixel_hash for images in (present, deleted) for pixel_hash in images.values_list("pixel_hash", flat=True)}


def namesakes_of_refusers(study: Study) -> set[int]:
    refusers = study.patients.filter(pooled=True, code__in=consent.refusing(study))
    return {other.pk for patient in refusers for other in namesakes(patient)}


def reclassified(cohort: Cohort) -> set[str]:
    """Return the codes of the members whose frozen diagnosis or class no longer holds. A subtype is no correction."""
    members = cohort.members.all()
    rows = paged(members, "code", "metadata__diagnosis", "image__diagnosis")
    found = {code for code, frozen, now in rows if frozen and not diagnoses.within(now, frozen)}
    variable = variables.catalog(cohort.study).get(cohort.recipe.get("class_by", ""))
    if variable and variable.name != "diagnosis":
        path = f"metadata__{variable.name}" if variable.column else f"metadata__values__{variable.name}"
        frozen = dict(paged(members, "code", path))
        today = paged(images_of(cohort).annotate(now=rules.expression(cohort.study, variable)), "code", "now")
        found |= {code for code, now in today if str(frozen.get(code, now)) != str(now)}
    return found


@dataclass(frozen=True)
class Verdicts:
    reasons: dict[str, list[str]]  # by image code; none for one that may be published

    @property
    def permitted(self) -> set[str]:
        return {code for code, reasons in self.reasons.items() if not reasons}

    @property
    def counts(self) -> list[tuple[str, int]]:
        return Counter(reason for reasons in self.reasons.values() for reason in reasons).most_common()


def verdicts(cohort: Cohort, share_alike: bool = False) -> Verdicts:
    """Judge each member by today's permissions and licenses, not the frozen ones."""
    study = cohort.study
    refused = refused_pictures(study)
    may_have_refused = namesakes_of_refusers(study)
    corrected = reclassified(cohort)
    bad_originals = set(Damage.objects.filter(image__study=study, file=Damage.ORIGINAL).values_list("image", flat=True))
    images = images_of(cohort).annotate(answer=stored_text("values", CONSENT))
    fields = ["pk", "code", "rejected", "retired", "colors", "clearance__cleared", "license", "attribution"]
    fields += ["patient", "pixel_hash", "answer"]
    reasons = {}
    for row in paged(images, *fields):
        image: dict[str, Any] = dict(zip(fields, row, strict=True))
        said_no = image["pixel_hash"] in refused
        license = read_license(image["license"])
        objections = {
            "the image is rejected or retired": image["rejected"] or image["retired"],
            "a person held the photo back": image["clearance__cleared"] is False,
            NOT_REVIEWED: image["clearance__cleared"] is None,
            REFUSED: said_no,
            "a patient with the same id at another site refuses, and may be the same person": not said_no
            and image["patient"] in may_have_refused,
            NOT_ASKED: not said_no and image["answer"] is None,
            "it has no Creative Commons license that permits it": not license,
            SHARE_ALIKE: license and license.is_share_alike and not share_alike,
            "its license needs a credit, and it has none": license
            and license.needs_credit
            and not image["attribution"],
            "its original is damaged or was misread": image["pk"] in bad_originals or image["colors"] in renewal.CURES,
            CORRECTED: image["code"] in corrected,
        }
        reasons[image["code"]] = [reason for reason, holds in objections.items() if holds]
    return Verdicts(reasons)


@transaction.atomic
def review_photos(
    *, user: Actor, study: Study, cleared: Collection[str], held_back: Collection[str], seen_at: datetime | None = None
) -> set[str]:
    """By image code. A hold is lifted only if it is older than `seen_at`. Returns the photos that stay held back."""
    rights.require_role(user, study, rights.OWNERS)
    lock(study)
    if len(cleared) + len(held_back) > details.MOST_AT_ONCE:
        raise Refusal(f"Review up to {details.MOST_AT_ONCE:,} photos at once.")
    wanted = dict.fromkeys(cleared, True) | dict.fromkeys(held_back, False)
    rows = study.images.filter(code__in=wanted).values_list("pk", "code", "clearance__cleared", "clearance__at")
    if missing := wanted.keys() - {row[1] for row in rows}:
        raise Refusal(f"Nothing was saved: the study has no image {min(missing)[:20]}. Look at the photos again.")
    unseen_holds = {code for _, code, now, at in rows if now is False and not (seen_at and at <= seen_at)}
    changed = {pk: code for pk, code, now, _ in rows if now != wanted[code] and code not in unseen_holds}
    Clearance.objects.filter(image__in=changed).delete()
    Clearance.objects.bulk_create(
        Clearance(image_id=pk, cleared=wanted[code], user=account_of(user)) for pk, code in changed.items()
    )
    actions = {True: "photo cleared", False: "photo held back"}
    AuditEvent.objects.bulk_create(audit.event(study, user, actions[wanted[code]], code) for code in changed.values())
    raise_notices(user, study, TakeDown.Reason.HELD_BACK, study.images.filter(pk__in=changed, code__in=held_back))
    return unseen_holds - set(held_back)


def unanswered(cohort: Cohort) -> QuerySet[Image]:
    return images_of(cohort).alias(answer=stored_text("values", CONSENT)).filter(Q(answer__isnull=True))


@transaction.atomic
def record_permission(*, user: Actor, cohort: Cohort, site: Site) -> int:
    """Record a “yes” of the site's patients in the cohort who have given no answer. Returns the number of images."""
    rights.require_role(user, cohort.study, rights.OWNERS)
    lock(cohort.study)
    images = list(unanswered(cohort).filter(site=site).select_related("patient", "lesion"))
    consent.record(user, cohort.study, {image.person: consent.YES for image in images})
    return len(images)
