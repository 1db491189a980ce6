from typing import Any

from studies.images import measurements
from studies.management.loose_photos import LoosePhoto
from studies.management.photo_table import PhotoTableCommand, Row


class Command(PhotoTableCommand):
    help = "Measure each photo's lesion, within its own mask or else the automatic border. Needs no study."

    def handle(self, *args: Any, **options: Any) -> None:
        self.write_table(dict.fromkeys(measurements.meanings(), float), measured, **options)


def measured(photo: LoosePhoto) -> Row:
    return measurements.without_nan(measurements.values_at(None, photo.pixels, measurements.installed(), [])), ""
