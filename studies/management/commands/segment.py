from argparse import ArgumentParser
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from analysis.borders.candidates import best_border, segment
from analysis.borders.scene import Scene
from analysis.masks import encode_mask, resize_mask
from studies.core.errors import Refusal
from studies.formats import file_names
from studies.formats.archives import check_file_size
from studies.formats.pictures import read_picture
from studies.images import segmenters
from studies.management.base import PlainCommand
from studies.management.files import walk
from studies.management.parallel import on_all_cores


class Command(PlainCommand):
    help = "Find the lesion in each image, and write NAME_segmentation.png at the image's size. Needs no study."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="images, and folders of them")
        parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
        parser.add_argument(
            "--method",
            default="auto",
            choices=("auto", *segmenters.installed()),
            metavar="NAME",
            help=f"auto (default), {', '.join(segmenters.installed())}",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        given = options["paths"]
        files = [file for name, file in walk(given) if file in given or file_names.classify(name).kind == "image"]
        if not files:
            raise Refusal("No image was found there.")
        stems = Counter(file.stem.casefold() for file in files)
        problems = [f"{file}: another image has this name." for file in files if stems[file.stem.casefold()] > 1]
        unique = [file for file in files if stems[file.stem.casefold()] == 1]
        existing = {file.resolve() for _, file in walk(given) if file_names.mask_name(file.name)}
        existing |= {file.with_name(f"{file.stem}_segmentation.png").resolve() for file in files}
        for file in unique:
            target = (options["output"] / f"{file.stem}_segmentation.png").resolve()
            if target in existing and target.exists():
                raise Refusal(f"{target} lies among the inputs, and may be an expert's. Choose another folder with -o.")
        options["output"].mkdir(parents=True, exist_ok=True)
        work = partial(segment_file, output=options["output"], method=options["method"])
        with on_all_cores(few=3) as each:
            outcomes = each(work, unique, "Finding borders")
        problems += [f"{file}: {problem}" for file, problem in zip(unique, outcomes, strict=True) if problem]
        for problem in problems:
            self.say(problem)
        summary = f"Wrote {len(files) - len(problems)} of {len(files)} masks to {options['output']}."
        if problems:
            raise Refusal(summary)
        self.say(summary)


def segment_file(file: Path, output: Path, method: str) -> str:
    """Why no mask was written, if none was."""
    target = output / f"{file.stem}_segmentation.png"
    try:
        check_file_size(file.stat().st_size)
        picture = read_picture(file.read_bytes())
        found = (
            best_border(picture.rgb)
            if method == "auto"
            else segment(Scene(picture.rgb), segmenters.installed()[method])
        )
        if found.mask is None:
            raise Refusal(f"no border: {found.reason}.")
        target.write_bytes(encode_mask(resize_mask(found.mask, picture.full_shape)))
    except Exception as error:  # whatever goes wrong with one file, the others are still done
        return str(error) or type(error).__name__
    return ""
