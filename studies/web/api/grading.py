"""What a grader's browser talks to. The output serializers list all that a grader can learn."""

from django.db.models import QuerySet
from django.urls import reverse
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from studies.core import rights
from studies.grading import answers
from studies.models import Assignment
from studies.models.grading import Value
from studies.web.api.base import FiniteField, StudyView
from studies.web.api.inputs import endpoint


class BlindItemSerializer(serializers.Serializer):
    token = serializers.CharField()
    photo = serializers.SerializerMethodField()
    width = serializers.IntegerField()
    height = serializers.IntegerField()
    reference = serializers.CharField(help_text="An SVG path.")
    candidate = serializers.CharField(help_text="An SVG path.")
    x = serializers.IntegerField(allow_null=True)
    y = serializers.IntegerField(allow_null=True)

    def get_photo(self, item: dict[str, object]) -> str:
        return reverse("image-file", args=[item["image"], "photo.jpg"])


class QueueSerializer(serializers.Serializer):
    items = BlindItemSerializer(many=True)
    previous = BlindItemSerializer(many=True, help_text="The item graded last, if any.")
    done = serializers.IntegerField()
    total = serializers.IntegerField()
    seconds_per_item = serializers.FloatField(allow_null=True)


class QueueView(StudyView):
    roles = rights.GRADERS

    @endpoint(operation_id="queue", responses=QueueSerializer)
    def retrieve(self, request: Request, study: str, name: str) -> Response:
        """Your next items in a round."""
        round_ = get_object_or_404(rights.rounds_worked_on(self.user), study=self.study, name=name)
        return Response(QueueSerializer(answers.queue(user=self.user, round_=round_)).data)


class GradeSerializer(serializers.Serializer):
    value = serializers.ChoiceField(Value.choices, allow_blank=True, help_text="Empty undoes the grade.")
    request_id = serializers.UUIDField(help_text="Your own. Repeating a request changes nothing.")
    seconds = FiniteField(required=False, min_value=0)


class CystSerializer(serializers.Serializer):
    x = serializers.IntegerField()
    y = serializers.IntegerField()
    request_id = serializers.UUIDField()
    undo = serializers.BooleanField(default=False, help_text="Take back the cyst that you added here.")


class AssignmentViewSet(StudyView):
    queryset, roles, lookup_field = Assignment.objects.none(), rights.GRADERS, "token"

    def visible(self) -> QuerySet[Assignment]:
        return rights.assignments(self.user).filter(round__study=self.study)

    @endpoint(request=GradeSerializer, responses={204: None})
    @action(["post"], detail=True)
    def grade(self, request: Request, study: str, token: str) -> Response:
        answers.give_grade(user=self.user, assignment=self.get_object(), **self.read(GradeSerializer))
        return Response(status=204)

    @endpoint(request=CystSerializer, responses={204: None})
    @action(["post"], detail=True)
    def cyst(self, request: Request, study: str, token: str) -> Response:
        """Add a starry cyst that the detector missed, in this item's image."""
        answers.add_cyst(user=self.user, assignment=self.get_object(), **self.read(CystSerializer))
        return Response(status=204)
