"""A model is trained in one study, and validated in another."""

from tests import making
from tests.studies.runs.test_models import new_photos

CLASSES = ("--positive", "melanoma", "--negative", "nevus")


def test_from_training_to_validation_elsewhere(installation, person, tmp_path):
    for study, files, options in (("here", making.study_files(), ()), ("there", new_photos(), ("--test-only",))):
        installation.run("ingest", study, making.write_files(tmp_path / study, files))
        installation.run("freeze", study, "all", *CLASSES, "--splits", 3, *options)
    installation.run("user", "ann", "--study", "there", "--role", "analyst")
    installation.serve()
    ann = person("ann", "--study", "here", "--role", "analyst")
    ann.page.goto("/studies/here/borders/")
    ann.look("measuring")
    ann.start_run("Measurements", "abcd", Variables="age, sex")
    ann.sees("Measurements that matter most")
    ann.look("measurements-run")
    ann.click("Models", "Train a model")
    ann.fill(Name="abcd")
    ann.look("train")
    ann.click("Start training")
    ann.sees("Cross-validated results")
    with ann.page.expect_download() as download:
        ann.click("Download model")
    ann.page.goto("/studies/there/models/")
    ann.click("Load a model file")
    ann.page.get_by_label("Model file").set_input_files(download.value.path())
    ann.click("Load")
    ann.look("model", phone=True)
    ann.click("Validate")
    ann.sees("The model saw none of these images")
    ann.look("validation")
    ann.click("Models")
    ann.look("models", phone=True)
    ann.click("Images")
    ann.page.locator("main a:has(img)").first.click()
    ann.click("Score", "Edge (13)")
    ann.sees("at a threshold of")
    ann.look("scored-image", phone=True)
