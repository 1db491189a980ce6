"""The checks that need a whole upload in view: which site each name belongs to, and whether its ids agree."""

from collections import defaultdict

from studies.core import rights
from studies.core.actors import sender_of
from studies.core.paging import chunks
from studies.core.studies import site_key
from studies.images.tombstones import fingerprint
from studies.intake.forgetting import forget
from studies.intake.reading import save_items
from studies.intake.tables import upload_variables
from studies.jobs.pipeline import Save
from studies.models import Image, Site, Upload, UploadItem, Variable, Waiting

Kind, Outcome = UploadItem.Kind, UploadItem.Outcome


def match(upload: Upload, _: None) -> Save:
    named = upload.items.filter(kind__in=(Kind.IMAGE, Kind.MASK, Kind.ROW), erased=False).exclude(name_key="")
    items = list(named.defer("mask"))
    foreign = refuse_other_sites(upload, upload.site, items) if upload.site else []
    items = [item for item in items if not item.erased]
    rows = [item for item in items if item.kind == Kind.ROW and item.content is not None]
    if upload.site:
        for item in items:
            item.site_name = upload.site.name
    else:
        assign_sites(upload, items, rows)
    changed = list({*link_shared_ids(upload, rows), *refuse_shared_lesions(rows), *refuse_disagreements(upload, rows)})
    by_site = defaultdict(list)
    for item in items:
        by_site[item.site_name].append(item.pk)

    def save() -> None:
        save_items(changed, "content")
        save_items(foreign, "erased")
        forget(upload, upload.items.filter(erased=True))
        for name, ids in by_site.items():
            for chunk in chunks(ids, 5000):
                named.filter(pk__in=chunk).update(site_name=name)
        upload.items.filter(kind=Kind.ROW, name_key="").update(site_name="")
        named.filter(site_name="", content__isnull=False).update(
            outcome=Outcome.REFUSED, message="Several sites have this name. Upload it again for one site."
        )

    return save


def refuse_other_sites(upload: Upload, site: Site, rows: list[UploadItem]) -> list[UploadItem]:
    """An owner's table for all sites, sent for one. That site reads the report, so nothing of those rows stays.

    A contributor's site column is ignored, or it would tell them the other sites' names.
    """
    if not rights.has_role(sender_of(upload), upload.study, rights.OWNERS):
        return []
    others = {site_key(other.name) for other in upload.study.sites.exclude(pk=site.pk)}
    refused = [row for row in rows if site_key(row.site_name) in others]
    for row in refused:
        row.report(Outcome.REFUSED, "This row is another site's. Upload it with no site chosen.")
        row.erased = True
    return refused


def assign_sites(upload: Upload, items: list[UploadItem], rows: list[UploadItem]) -> None:
    """A row's site column counts first, then the one site that knows the name already, then the default site."""
    spelled = {site_key(site.name): site.name for site in upload.study.sites.all()}
    stated: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        if name := row.content.get("site"):
            stated[row.name_key].add(spelled.setdefault(site_key(name), name))
    known: dict[str, set[str]] = defaultdict(set)
    for model in (Image, Waiting):
        for key, name in model.objects.filter(site__study=upload.study).values_list("name_key", "site__name"):
            known[key].add(name)
    for item in items:
        own = item.site_name if item.kind == Kind.ROW else ""
        names = (
            {spelled.get(site_key(own), own)}
            if own and (item.content or site_key(own) in spelled)
            else stated[item.name_key] or known[item.name_key]
        )
        names = names or {spelled.get(Site.DEFAULT, Site.DEFAULT)}
        item.site_name = next(iter(names)) if len(names) == 1 else ""


def grouped(rows: list[UploadItem], field: str) -> dict[tuple[str, str], list[UploadItem]]:
    groups = defaultdict(list)
    for row in rows:
        if field in row.content:
            groups[row.path, row.content[field].casefold()].append(row)
    return groups


def link_shared_ids(upload: Upload, rows: list[UploadItem]) -> list[UploadItem]:
    """One id under several sites in one table may well be one patient or lesion, so it must split as one."""
    linked = []
    for field in ("patient", "lesion"):
        for (_, source_id), group in grouped(rows, field).items():
            if len({row.site_name for row in group}) > 1:
                for row in group:
                    row.content[f"{field}_link"] = fingerprint(upload.study, f"{field} link", source_id)
                    linked.append(row)
    return linked


def refuse_shared_lesions(rows: list[UploadItem]) -> list[UploadItem]:
    patients, claims = defaultdict(set), []
    for row in rows:
        if "lesion" in row.content and "patient" in row.content:
            lesion = row.site_name, row.content["lesion"].casefold()
            patients[lesion].add(row.content["patient"].casefold())
            claims.append((lesion, row))
    refused = [row for lesion, row in claims if len(patients[lesion]) > 1]
    for row in refused:
        row.report(Outcome.REFUSED, f"Lesion {row.content['lesion']} is listed under two patients.")
        row.content = None
    return refused


def refuse_disagreements(upload: Upload, rows: list[UploadItem]) -> list[UploadItem]:
    """A lesion or a patient has one value of each of its variables."""
    shared = [own for own in upload_variables(upload).values() if own.of != Variable.Of.IMAGE]
    stated: dict[tuple[str, str, str, str], dict[UploadItem, object]] = defaultdict(dict)
    for row in (row for row in rows if row.content):
        for variable in shared:
            if variable.of in row.content and variable.name in row.content.get("values", ()):
                key = row.site_name, row.content[variable.of].casefold(), variable.of, variable.name
                stated[key][row] = row.content["values"][variable.name]
    refused = []
    for (_, _, of, name), values in stated.items():
        for row in values if len(set(values.values())) > 1 else ():
            row.report(Outcome.REFUSED, f"The rows of this {of} differ in {name}, of which a {of} has one value.")
            row.content = None
            refused.append(row)
    return refused
