"""Renaming and merging sites."""

from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef

from studies.core import audit, rights
from studies.core.actors import Actor
from studies.core.errors import Conflict, Refusal
from studies.core.studies import checked_site_name, lock, site_key
from studies.images import variables, visits
from studies.images.tombstones import Tombstones
from studies.models import Change, Image, Lesion, Membership, Patient, Site, Upload, UploadItem

MOST_NAMED = 5


def locked(user: Actor, site: Site) -> Site:
    rights.require_role(user, site.study, rights.OWNERS)
    lock(site.study)
    if (now := Site.objects.filter(pk=site.pk, name=site.name).first()) is None:
        raise Conflict(f"{site} has been renamed or merged meanwhile.")
    if busy := site.study.uploads.filter(step=Upload.Step.APPLYING).first():
        raise Conflict(f"{busy} is under way. Try again when it is done, or abandon it.")
    return now


def take_over_name(site: Site, old: Site) -> None:
    """Tables that use the old name then reach the site. `main` stays the name for what has no site."""
    names = [*site.former_names, *old.former_names, old.name]
    kept = {site_key(name): name for name in names if site_key(name) not in (Site.DEFAULT, site_key(site.name))}
    site.former_names = list(kept.values())
    site.save()
    UploadItem.objects.filter(upload__study=site.study_id, site_name=old.name).update(site_name=site.name)


@transaction.atomic
def rename_site(*, user: Actor, site: Site, name: str) -> Site:
    """Frozen cohorts keep the name that they have."""
    old = locked(user, site)
    site = Site.objects.get(pk=site.pk)
    site.name = checked_site_name(site.study, name, renamed=site)
    if site.name != old.name:
        take_over_name(site, old)
        audit.record(site.study, user, "site renamed", site, old.name, site.name)
    return site


def shared_ids(site: Site, into: Site) -> list[tuple[Any, Any]]:
    """Pairs of patients, and then of lesions, that have one id."""
    pairs: list[tuple[Any, Any]] = []
    for model in (Patient, Lesion):
        theirs = {record.source_id.casefold(): record for record in model.objects.filter(site=into)}
        own = model.objects.filter(site=site).order_by("source_id")
        pairs += [(record, theirs[key]) for record in own if (key := record.source_id.casefold()) in theirs]
    return pairs


def some(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else "")


def check_merge(site: Site, into: Site) -> None:
    if site == into:
        raise Refusal("Choose two different sites.")
    if names := list(
        site.images.filter(name_key__in=into.images.values("name_key")).values_list("source_name", flat=True)
    ):
        raise Refusal(f"Both sites have images named {some(names)}. Delete those at one of them first.")
    twice = site.waiting.filter(Exists(into.waiting.filter(name_key=OuterRef("name_key"), slot=OuterRef("slot"))))
    if names := list(twice.values_list("name_key", flat=True)):
        raise Refusal(f"At both sites, rows or masks wait for {some(names)}. Discard those at one of them first.")
    tombstones = Tombstones(site.study)
    for one, other in ((site, into), (into, site)):
        ids = one.patient_set.values_list("source_id", flat=True)
        if erased := [text for text in ids if tombstones.find(other, "patient", text)]:
            raise Refusal(
                f"Patient {some(erased)} of {one} has the id of one who withdrew consent at {other}. If they are the"
                " same person, record the withdrawal there too. If not, change the id."
            )


@transaction.atomic
def merge_sites(*, user: Actor, site: Site, into: Site, same_ids: bool = False) -> Site:
    """All that `site` has goes to `into`. With `same_ids`, an id that both have is one patient or lesion."""
    site, into = locked(user, site), locked(user, into)
    check_merge(site, into)
    pairs = shared_ids(site, into)
    if (unlinked := [old.source_id for old, new in pairs if not old.link or old.link != new.link]) and not same_ids:
        raise Refusal(
            f"Both sites have patients or lesions with the ids {some(unlinked)}. Say that they are the same, or"
            " change the ids at one site first."
        )
    for old, new in pairs:
        join(old, new)
    here = Membership.objects.filter(site=into).values("user")
    site.membership_set.filter(user__in=here).delete()
    Image.objects.filter(rejected_by=site).update(rejected_by=into)  # `related_objects` leaves this one out
    site.changes.filter(kind=Change.Kind.SITE).delete()
    for relation in Site._meta.related_objects:
        model: Any = relation.related_model
        model.objects.filter(**{relation.field.name: site}).update(**{relation.field.name: into})
    into.recodes = {
        name: site.recodes.get(name, {}) | into.recodes.get(name, {}) for name in site.recodes | into.recodes
    }
    take_over_name(into, site)
    audit.record(site.study, user, "sites merged", into, site.name, into.name)
    site.delete()
    visits.count_days(into.images.all(), variables.catalog(into.study))
    return into


def join(old: Any, new: Any) -> None:
    kind = old._meta.model_name
    old.refresh_from_db()
    if differing := [name for name, value in old.values.items() if new.values.get(name, value) != value]:
        raise Refusal(f"The two sites give {kind} {old.source_id} different values of {differing[0]}. Correct one.")
    if isinstance(old, Lesion):
        if old.patient_id and new.patient_id not in (None, old.patient_id):
            raise Refusal(f"The two sites list lesion {old.source_id} under different patients. Correct one.")
        new.patient_id = new.patient_id or old.patient_id
    else:
        old.lesion_set.update(patient=new)
    new.values = old.values | new.values
    new.link = new.link or old.link
    new.save()
    if old.link:
        type(old).objects.filter(site__study=old.site.study_id, link=old.link).update(link=new.link)
    old.images.update(**{kind: new})
    old.delete()
