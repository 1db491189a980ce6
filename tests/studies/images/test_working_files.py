"""A plain JPEG is its own working image, and no photo is decoded twice."""

import io
from unittest import mock

import numpy as np
import pytest
from django.core.management import call_command
from PIL import Image as Pillow

from studies.core.actors import COMMAND_LINE
from studies.formats import jpegs, pictures
from studies.images import renditions
from studies.intake import uploads
from studies.intake.undoing import undo_upload
from studies.models import Image
from tests import making

RGB = making.lesion(1)[0]
SECRET = b"MRN 12345"


def jpeg(**options):
    return making.encoded(RGB, "JPEG", **options)


def turned_jpeg():
    exif = Pillow.Exif()
    exif[274] = 6
    return jpeg(exif=exif)


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"subsampling": 0, "optimize": True}, {"restart_marker_blocks": 3}]
)
def test_the_bare_data_has_the_same_pixels_and_nothing_else(options):
    exif = Pillow.Exif()
    exif[270] = SECRET.decode()
    data = jpeg(exif=exif, comment=SECRET + b"\xff\xd9", xmp=SECRET, **options)
    last_scan = data.rindex(b"\xff\xda")
    data = data[:last_scan] + b"\xff\xfe\0\x0b" + SECRET + data[last_scan:] + jpeg(comment=SECRET) + SECRET
    picture = pictures.read_picture(data)
    assert SECRET not in picture.jpeg and picture.jpeg == jpegs.bare(jpeg(**options))
    assert (making.decoded(io.BytesIO(picture.jpeg)) == picture.rgb).all()


def test_a_jpeg_that_needs_any_change_is_not_plain():
    large = making.encoded(np.tile(RGB, (1, 9, 1)), "JPEG")
    gray = making.encoded(RGB[..., 0], "JPEG")
    for data in (turned_jpeg(), large, gray, jpeg(keep_rgb=True)):
        assert pictures.read_picture(data).jpeg is None


def test_it_is_stored_once_more_served_in_every_form_and_repaired(empty_study, settings, client):
    making.ingest(empty_study, {"a.jpg": jpeg(comment=SECRET)})
    image = Image.objects.get()
    working, expected = making.path_of(image, "working.jpg"), making.decoded(io.BytesIO(jpeg()))
    assert making.stored_files(settings) == sorted([working, making.path_of(image, "original")])
    client.force_login(making.member(empty_study, "analyst"))
    for name in ("working.png", "photo.jpg"):
        assert (making.decoded(io.BytesIO(client.get(f"/api/images/{image}/{name}").getvalue())) == expected).all()
    good = working.read_bytes()
    making.flip_a_bit(working, len(good) * 2 // 3)
    assert (renditions.working_image(empty_study.pk, image.pixel_hash) == expected).all()
    call_command("verify", "--repair", stdout=io.StringIO())
    assert working.read_bytes() == good
    making.withdraw(image)
    assert making.stored_files(settings) == []


def test_each_file_is_decoded_once_and_not_at_all_the_second_time(empty_study, settings):
    files = {"a.jpg": jpeg(), "a_mask.png": making.mask(1), "b.png": making.photo(2), "c.jpg": turned_jpeg()}
    no_search = mock.patch("studies.images.duplicates.start_search")
    with mock.patch.object(pictures, "open_file", wraps=pictures.open_file) as opened, no_search:
        making.ingest(empty_study, files)
        before = making.stored_files(settings)
        assert opened.call_count == len(files)
        again = making.preview(empty_study, files)
        assert making.stored_files(settings) == before
        making.confirm(again)
    assert opened.call_count == len(files) and making.stored_files(settings) == before
    assert {outcome for outcome, _ in making.outcomes(again).values()} == {"unchanged"}


def test_an_original_that_a_later_upload_borrowed_goes_when_neither_needs_it(empty_study, settings):
    first = making.ingest(empty_study, {"a.jpg": jpeg()})
    second = making.preview(empty_study, {"a.jpg": jpeg()}, site="South")
    undo_upload(user=COMMAND_LINE, upload=first)
    assert len(making.stored_files(settings)) == 1
    uploads.abandon_upload(user=COMMAND_LINE, upload=second)
    assert making.stored_files(settings) == []
