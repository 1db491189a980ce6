"""What a classifier may read besides the photo: a study's variables, and a table of a lab's own features."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from studies.cohorts.split_tables import IMAGE_HEADERS, ImageNames
from studies.core import diagnoses, rights
from studies.core.actors import Actor
from studies.core.errors import Refusal
from studies.formats import limits
from studies.formats.archives import check_file_size
from studies.formats.sheets import cell_error, number, read_sheet
from studies.images import cells, variables
from studies.images.columns import header_key, is_blank
from studies.models import Cohort, Run, Variable
from studies.runs.learner import OWN_FEATURES
from studies.runs.method import Method

BASIC = ("age", "sex", "body_site", "skin_type", "size_mm")
THE_ANSWER = {"label", "class", "diagnosis", "dx", "target", "truth"}
BOOKKEEPING = {"split", "part", "cohort", "border", "", "patient", "patientid", "lesion", "lesionid", "group"}
LONGEST_SHORT_FORM = 4
FEATURES_HELP = "A row for each image, with its name or code, and a column for each feature."


def names_a_diagnosis(header: str) -> bool:
    """A short form may as well be a feature's, as `df` and `mm` are."""
    return len(header) > LONGEST_SHORT_FORM and bool(diagnoses.find(header))


def input_variables(cohort: Cohort, names: Iterable[str]) -> list[Variable]:
    known = {name: variables.built_in()[name] for name in BASIC}
    known |= {own["name"]: Variable(**own) for own in cohort.variables if own["name"] != cohort.recipe.get("class_by")}
    if missing := [name for name in names if name.lower() not in known]:
        raise Refusal(
            f"{missing[0][:100]!r} is no variable that {cohort} can give as an input. It has: {', '.join(known)}."
        )
    chosen = [known[name.lower()] for name in names]
    if cohort.class_by == "diagnosis" and (telling := [variable for variable in chosen if variable.tells_truth]):
        raise Refusal(f"{telling[0]} gives the diagnosis away, so a model of diagnoses cannot read it.")
    return chosen


def feature_rows(
    data: bytes, wanted: Mapping[str, Variable | None] | None
) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Each row's number, image and values. `wanted` has the columns to read with their variables; None is all."""
    check_file_size(len(data))
    sheet = read_sheet(
        data, lambda row: len(row) * any(header_key(cell) in IMAGE_HEADERS for cell in row), "a column `image`"
    )
    keys = [header_key(cell) for cell in sheet.header]
    if len(keys) >= limits.TABLE_COLUMNS or sheet.other_sheets:
        raise Refusal(f"A table of features has one worksheet, and under {limits.TABLE_COLUMNS:,} columns.")
    image = keys.index(next(key for key in ("image", *IMAGE_HEADERS) if key in keys))
    if wanted is None:
        if telling := [cell for cell in sheet.header if header_key(cell) in THE_ANSWER or names_a_diagnosis(cell)]:
            raise Refusal(f"The column {telling[0]!r} would tell the model the answer. Remove it.")
        wanted = {cell[:100]: None for cell in sheet.header if header_key(cell) not in {*BOOKKEEPING, *IMAGE_HEADERS}}
    places = {name: [n for n, cell in enumerate(sheet.header) if cell[:100] == name] for name in wanted}
    places = {name: own or [n for n, key in enumerate(keys) if key == header_key(name)] for name, own in places.items()}
    if unclear := [name for name, own in places.items() if len(own) != 1]:
        raise Refusal(
            f"The table of features needs one column headed {unclear[0]!r}, and has {len(places[unclear[0]])}."
        )
    if not places:
        raise Refusal("The table has no column of features.")
    for row, texts in sheet.rows:
        if len(texts) > len(keys):
            raise Refusal(f"Row {row} of the features has more cells than the header. Is there an unquoted comma?")
        yield (
            row,
            texts[image],
            {
                name: read_value(row, name, variable, text)
                for name, variable in wanted.items()
                if not is_blank(text := texts[places[name][0]])
            },
        )


def read_value(row: int, name: str, variable: Variable | None, text: str) -> Any:
    try:
        return cells.read(variables.built_in().get(name, variable), text) if variable else number(text)
    except Refusal as refusal:
        raise Refusal(f"Row {row} of the features. {cell_error(name, refusal)}") from None


def own_features(user: Actor, cohort: Cohort, data: bytes, names: Iterable[str] | None = None) -> dict[int, Any]:
    """By member, as inputs. Rows of the study's other images are passed over."""
    images = rights.images(user).filter(study=cohort.study).only("code", "name_key")
    members = {member.image_id: member for member in cohort.members.select_related("image")}
    by_source = rights.has_role(user, cohort.study, rights.OWNERS)
    own = ImageNames((m.image for m in members.values()), by_source=by_source)
    others = ImageNames(images, by_source=by_source)
    found: dict[int, Any] = {}
    for row, name, values in feature_rows(data, None if names is None else dict.fromkeys(names)):
        try:
            member = members.get((own if own.named(name) else others).get(name).pk)
        except Refusal as refusal:
            raise Refusal(f"Row {row} of the features: {refusal}") from None
        if member and found.setdefault(member.pk, {OWN_FEATURES: values}) != {OWN_FEATURES: values}:
            raise Refusal(f"Row {row} of the features gives {name} other values than an earlier row does.")
    if lacking := [member.code for member in members.values() if member.pk not in found]:
        raise Refusal(
            f"The table of features has no row for {len(lacking):,} of the cohort's images, such as {lacking[0]}."
        )
    return found


def has_features(run: Run) -> bool:
    return run.results.filter(inputs__has_key=OWN_FEATURES).exists()


def features_table(run: Run) -> bytes:
    """Write the features that a run was given as a table, for a run like it."""
    by_code = {code: inputs.get(OWN_FEATURES, {}) for code, inputs in run.results.values_list("member__code", "inputs")}
    names = sorted({name for values in by_code.values() for name in values})
    text = io.StringIO()
    csv.writer(text).writerows(
        [["image", *names], *([code, *map(values.get, names)] for code, values in by_code.items())]
    )
    return text.getvalue().encode()


def takes_features(method: Method[Any]) -> bool:
    return bool(method.learner and method.learner.takes_features)


def pinned(user: Actor, cohort: Cohort, method: Method[Any], parameters: Any, features: bytes | None) -> dict[int, Any]:
    """By member: what the method pins, and a lab's own features."""
    inputs = dict(method.pin(cohort, parameters))
    if features is None:
        return inputs
    if not takes_features(method):
        raise Refusal(f"{method.title} takes no table of features. `measurements` does.")
    return {member: inputs.get(member, {}) | own for member, own in own_features(user, cohort, features).items()}


def check_same_features(user: Actor, run: Run, features: bytes | None) -> None:
    """Before a run is resumed."""
    given = {} if features is None else own_features(user, run.cohort, features)
    for member, inputs in run.results.values_list("member", "inputs") if given else ():
        if inputs.get(OWN_FEATURES) != given[member][OWN_FEATURES]:
            raise Refusal(f"{run} was started with other features. Choose another name.")
