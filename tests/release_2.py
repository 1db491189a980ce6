"""Run by release 0.2, in its own source tree: does the things after which it lost track of a person."""

import django

django.setup()

from studies.core.actors import COMMAND_LINE
from studies.images.definitions import define_variable
from studies.images.details import edit_image
from studies.images.moving import move_image
from studies.privacy.withdrawal import withdraw_patient
from tests import making

HEADER = ["image", "patient", "lesion", "sex", "publication_consent", "remark", "license"]
ROWS = [
    ["moved1", "moved", "", "", "no", "hers"],
    ["moved2", "moved", "", "", "yes", "hers"],
    ["gone3", "Zzyzx", "", "", "yes", "theirs"],
    ["gone4", "Zzyzx", "", "", "yes", "theirs"],
    ["partly5", "partly", "", "", "yes", ""],
    ["partly6", "partly", "", "", "", ""],
    ["lesion7", "owner", "arm", "", "", ""],
    ["lesion8", "", "arm", "", "", ""],
    ["typo9", "typo", "", "", "", "left behind"],
    ["typo10", "typo", "", "", "", "left behind"],
]


def photos(names):
    return {f"{name}.png": making.photo(int("".join(filter(str.isdigit, name)))) for name in names}


study = making.new_study()
define_variable(user=COMMAND_LINE, study=study, name="remark", type="text", of="patient")
rows = making.table(HEADER, *([*row, "CC0"] for row in ROWS))
making.ingest(study, photos(row[0] for row in ROWS) | {"t.csv": rows}, site="North", recodes={"sex": {"w2": "f"}})
pooled = making.table(
    ["image", "site", "patient", "sex"], ["she11", "North", "001", "f"], ["he12", "South", "001", "m"]
)
making.ingest(study, photos(["she11", "he12"]) | {"t.csv": pooled})
images = {image.source_name: image for image in study.images.all()}
cohort = making.freeze(study, positive=(), negative=(), borders="none", test_only=True)
making.permit_release(cohort, [images["gone3"].code])
making.exported(study, "release", "zip", cohort=cohort)
for name in ("moved2", "gone4"):
    move_image(user=COMMAND_LINE, image=images[name], site=making.site_of(study, "South"))
withdraw_patient(user=COMMAND_LINE, site=making.site_of(study, "North"), patient_id="Zzyzx")
for name in ("typo9", "typo10"):
    edit_image(user=COMMAND_LINE, image=images[name], cells={"patient": "right"})

# And a reader study, whose forms said nothing of what their answers mean.
study = making.new_study("read")
kinds = ("melanoma", "actinic keratosis", "nevus")
files = {f"{n}.png": making.photo(100 + n) for n in range(6)}
making.ingest(study, files | {"t.csv": making.table(["image", "dx"], *([n, kinds[n % 3]] for n in range(6)))})
define_variable(user=COMMAND_LINE, study=study, name="mel_subtype", type="yes-no")
making.freeze(study, "two", borders="none", test_only=True)
making.freeze(study, "three", positive=(), negative=(), classes=kinds, borders="none", test_only=True)
for assignment in making.reading(study).assignments.all():
    number = int(assignment.item.image.source_name) % 3
    management = "Follow up" if number else "Biopsy or excise"
    making.answer(assignment, diagnosis=kinds[number], confidence=3, malignancy=7 - 3 * number, management=management)
