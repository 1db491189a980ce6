"""Moving an image to another site, with its ids."""

from django.db import transaction

from studies.core import audit, rights
from studies.core.actors import Actor
from studies.core.errors import Conflict, Refusal
from studies.core.studies import lock
from studies.images import variables, visits
from studies.images.details import IDS, pass_on_values
from studies.images.identities import Identities
from studies.models import Image, Lesion, Patient, Site, codes


def carry(image: Image, identities: Identities) -> list[tuple[Patient | Lesion, Patient | Lesion]]:
    """To the site of `identities`. Returns its old records, each with the new one. Values leave with the last image."""
    old = image.known_patient, image.lesion
    new = identities.resolve(image, {kind: getattr(own, "source_id", "") for kind, own in zip(IDS, old, strict=True)})
    image.site = identities.site
    image.patient, image.lesion = new
    image.save(update_fields=["site", *IDS])
    pairs = [(before, after) for before, after in zip(old, new, strict=True) if before and after]
    for before, after in pairs:
        pass_on_values(before, after)
        type(before).objects.filter(pk=before.pk, images=None).update(values={})
    return pairs


def ids_in_use(image: Image, site: Site) -> list[str]:
    """Those of the image's ids that the site has too, for records that are not known to be the same."""
    found = []
    for kind, record in zip(IDS, (image.known_patient, image.lesion), strict=True):
        theirs = record and getattr(site, f"{kind}_set").filter(source_id__iexact=record.source_id).first()
        if record and theirs and theirs.images.exists() and not (record.link and record.link == theirs.link):
            found.append(f"{kind} {record.source_id}")
    return found


@transaction.atomic
def move_image(*, user: Actor, image: Image, site: Site, same_ids: bool = False) -> None:
    """With `same_ids`, it joins the site's patient or lesion that has its id."""
    rights.require_role(user, image.study, rights.OWNERS)
    lock(image.study)
    if (current := image.study.images.filter(pk=image.pk).first()) is None:
        raise Conflict("The image has been deleted.")
    image = current
    old_site = current.site
    if site == old_site:
        return
    if site.images.filter(name_key=image.name_key).exists():
        raise Refusal(f"{site} has an image named {image.source_name} already.")
    if (shared := ids_in_use(image, site)) and not same_ids:
        raise Refusal(f"{site} has {' and '.join(shared)} too. Say that they are the same, or change the id first.")
    pairs = carry(image, Identities(site))
    for old, new in pairs:  # so that the images left behind stay on its side of a split
        link = old.link or new.link or codes.token()
        type(old).objects.filter(pk__in=[old.pk, new.pk]).update(link=link)
    records = [record for pair in pairs for record in pair]
    patients = [own for own in records if isinstance(own, Patient)]
    lesions = [own for own in records if isinstance(own, Lesion)]
    visits.count_days(visits.of_persons([image], patients, lesions), variables.catalog(image.study))
    audit.record(image.study, user, "image edited", image.code, {"site": old_site.name}, {"site": site.name})
