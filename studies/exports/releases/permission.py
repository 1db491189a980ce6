"""Which of a cohort's images may be published: a person cleared the photo, and its patient and license permit it."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Coalesce

from studies.core import audit, rights
from studies.core.actors import Actor, account_of
from studies.core.errors import Refusal
from studies.core.paging import chunks, paged
from studies.core.studies import lock
from studies.images import details, renewal
from studies.images.rules import stored_text
from studies.images.variables import CONSENT
from studies.models import AuditEvent, Clearance, Cohort, Damage, Image, ReleasedImage, Site, Study

NOT_REVIEWED = "nobody has looked at the photo yet"
NOT_ASKED = "the patient's permission is not recorded"
LICENSE = re.compile(r"cc(0|zero|by|bync|bysa|byncsa)(\d\d)?(international|universal)?")
LICENSES = {"0": "CC-0", "zero": "CC-0", "by": "CC-BY", "bync": "CC-BY-NC", "bysa": "CC-BY-SA", "byncsa": "CC-BY-NC-SA"}


def license_name(text: str) -> str:
    """In ISIC's spelling. Empty for one that is not known to permit a changed copy."""
    found = LICENSE.fullmatch(re.sub(r"[\W_]", "", text.lower()))
    return LICENSES[found[1]] if found else ""


def images_of(cohort: Cohort) -> QuerySet[Image]:
    return Image.objects.filter(cohort_members__cohort=cohort)


def refusing(study: Study) -> set[tuple[str, object]]:
    """One “no” holds for all of a patient's images, a lesion's, and a picture's copies."""
    said_no = study.images.alias(answer=stored_text("values", CONSENT)).filter(answer="no")
    rows = said_no.values_list(Coalesce("patient", "lesion__patient"), "lesion", "pixel_hash")
    return {pair for row in rows for pair in zip(("patient", "lesion", "pixels"), row, strict=True) if pair[1]}


@dataclass(frozen=True)
class Verdicts:
    reasons: dict[str, list[str]]  # by image code; none for one that may be published

    @property
    def permitted(self) -> set[str]:
        return {code for code, reasons in self.reasons.items() if not reasons}

    @property
    def counts(self) -> list[tuple[str, int]]:
        return Counter(reason for reasons in self.reasons.values() for reason in reasons).most_common()


def verdicts(cohort: Cohort) -> Verdicts:
    """By today's permissions and licenses, not the frozen ones."""
    refused = refusing(cohort.study)
    study = cohort.study
    bad_originals = set(Damage.objects.filter(image__study=study, file=Damage.ORIGINAL).values_list("image", flat=True))
    images = images_of(cohort).annotate(
        person=Coalesce("patient", "lesion__patient"), answer=stored_text("values", CONSENT)
    )
    fields = ("pk", "code", "rejected", "retired", "colors", "clearance__cleared", "license", "attribution")
    fields += ("person", "lesion", "pixel_hash", "answer")  # type: ignore[assignment]
    reasons = {}
    for row in paged(images, *fields):
        image = dict(zip(fields, row, strict=True))
        said_no = refused & {("patient", image["person"]), ("lesion", image["lesion"]), ("pixels", image["pixel_hash"])}
        license = license_name(image["license"])
        objections = {
            "the image is rejected or retired": image["rejected"] or image["retired"],
            "a person held the photo back": image["clearance__cleared"] is False,
            NOT_REVIEWED: image["clearance__cleared"] is None,
            "the patient does not permit it": said_no,
            NOT_ASKED: not said_no and image["answer"] is None,
            "it has no Creative Commons license that permits it": not license,
            "its license needs a credit, and it has none": license.startswith("CC-BY") and not image["attribution"],
            "its original is damaged or was misread": image["pk"] in bad_originals or image["colors"] in renewal.CURES,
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
    return unseen_holds - set(held_back)


def to_take_down(cohort: Cohort, permitted: Collection[str]) -> list[dict[str, str]]:
    """The images that were released, and have since been erased or have lost a permission."""
    images = ReleasedImage.objects.filter(release__study=cohort.study, release__cohort_name=cohort.name)
    rows = paged(images, "release__name", "public_id", "code")
    return [{"release": name, "public_id": public_id} for name, public_id, code in rows if code not in permitted]


def unanswered(cohort: Cohort) -> QuerySet[Image]:
    return images_of(cohort).alias(answer=stored_text("values", CONSENT)).filter(answer__isnull=True)


@transaction.atomic
def record_permission(*, user: Actor, cohort: Cohort, site: Site) -> int:
    """For the site's images in the cohort that have no answer. Returns how many."""
    rights.require_role(user, cohort.study, rights.OWNERS)
    lock(cohort.study)
    codes = chunks(unanswered(cohort).filter(site=site).values_list("code", flat=True), details.MOST_AT_ONCE)
    return sum(details.set_value(user=user, study=cohort.study, codes=own, name=CONSENT, text="yes") for own in codes)
