import numpy as np
import pytest
from scipy.spatial import KDTree

from analysis.drawing import DrawingError, closed_spline, outlines_mask, points_around, strokes_mask
from analysis.evaluation.overlap import overlap_scores
from tests.making import disk

SHAPE = (200, 200)


def on_circle(angles, radius=80):
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radius + 100


def test_the_curve_follows_unevenly_placed_points():
    points = on_circle(np.cumsum([0.3, 0.7, 0.2, 0.6, 0.5, 0.25, 0.7, 0.6, 0.4, 0.7, 0.6, 0.7]))
    curve = closed_spline(points)
    assert np.abs(np.hypot(*(curve - 100).T) - 80).max() < 1
    assert KDTree(curve).query(points)[0].max() < 2


def test_crowded_shaky_points_are_evened_out():
    points = on_circle(np.linspace(0, 2 * np.pi, 200, endpoint=False), 80 + np.tile([0.7, -0.7], 100)[:, None])
    assert np.abs(np.hypot(*(closed_spline(points) - 100).T) - 80).max() < 0.35


def test_a_repeated_point_changes_nothing():
    square = [[50, 50], [150, 50], [150, 150], [50, 150]]
    assert (outlines_mask([[square[0], *square, square[0]]], SHAPE) == outlines_mask([square], SHAPE)).all()


def test_a_figure_of_eight_fills_both_loops():
    mask = outlines_mask([[[30, 60], [170, 140], [170, 60], [30, 140]]], SHAPE)
    assert (mask[100, 45], mask[100, 155], mask[60, 100]) == (True, True, False)


def test_points_beyond_the_edge_are_cut_off():
    assert outlines_mask([[[-90, -90], [290, -90], [290, 290], [-90, 290]]], SHAPE).all()


@pytest.mark.parametrize(
    ("outlines", "message"),
    [
        ([], "at least three points"),
        ([[[1, 1], [9, 9]]], "three different points"),
        ([[[1, 1], [1, 1], [1, 1]]], "three different points"),
        ([[[10, 10], [50, 10], [90, 10]]], "in a line"),
        ([[[300, 300], [400, 300], [350, 400]]], "beyond the edge"),
    ],
)
def test_what_is_no_outline_gets_a_message(outlines, message):
    with pytest.raises(DrawingError, match=message):
        outlines_mask(outlines, SHAPE)


def test_a_mask_of_two_pieces_survives_the_trip_through_points():
    mask = disk(40, SHAPE, (50, 50)) | disk(30, SHAPE, (150, 150))
    assert overlap_scores(outlines_mask(points_around(mask), SHAPE), mask)["jaccard"] > 0.96


def test_the_eraser_undoes_the_brush():
    stroke = {"points": [[10, 50], [190, 50]], "width": 6, "erase": False}
    mask = strokes_mask([stroke, {"points": [[100, 50]], "width": 20, "erase": True}], SHAPE)
    assert (mask[50, 30], mask[50, 100], mask[70, 30]) == (True, False, False)
