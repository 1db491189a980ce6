from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from studies.core import rights
from studies.grading import drawing
from studies.models import Border, Image
from studies.web.api.base import FiniteField, StudyView
from studies.web.api.inputs import endpoint

FARTHEST = 10_000  # pixels beyond the image


def points(most: int, least: int = 0) -> serializers.ListField:
    point = serializers.ListField(
        child=FiniteField(min_value=-FARTHEST, max_value=FARTHEST), min_length=2, max_length=2
    )
    return serializers.ListField(child=point, min_length=least, max_length=most)


class StrokeSerializer(serializers.Serializer):
    points = points(5000, 1)
    width = serializers.IntegerField(min_value=1, max_value=200)
    erase = serializers.BooleanField()


class DrawingSerializer(serializers.Serializer):
    base = serializers.IntegerField(allow_null=True, help_text="The border that this replaces, to detect a stale edit.")


class OutlinesSerializer(DrawingSerializer):
    outlines = serializers.ListField(child=points(500), max_length=20)
    from_auto = serializers.BooleanField(default=False)


class StrokesSerializer(DrawingSerializer):
    strokes = serializers.ListField(child=StrokeSerializer(), max_length=2000)


class SavedSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    area = serializers.IntegerField()


class DrawingViewSet(StudyView):
    queryset = Image.objects.none()
    roles = rights.GRADERS
    lookup_field = "code"

    def visible(self) -> QuerySet[Image]:
        return rights.drawable_images(self.user).filter(study=self.study)

    def save(self, kind: str, serializer: type[serializers.Serializer], key: str) -> Response:
        image = self.get_object()
        data = self.read(serializer)
        border = drawing.save_drawing(user=self.user, image=image, kind=kind, drawing=data.pop(key), **data)
        return Response(SavedSerializer(border).data, 201)

    @endpoint(request=OutlinesSerializer, responses={201: SavedSerializer})
    @action(["post"], detail=True)
    def lesion(self, request: Request, study: str, code: str) -> Response:
        """Save a manual border from the points of its outlines."""
        return self.save(Border.Kind.LESION, OutlinesSerializer, "outlines")

    @endpoint(request=StrokesSerializer, responses={201: SavedSerializer})
    @action(["post"], detail=True)
    def hair(self, request: Request, study: str, code: str) -> Response:
        """Save a hair mask from brush strokes."""
        return self.save(Border.Kind.HAIR, StrokesSerializer, "strokes")
