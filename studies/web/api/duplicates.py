from django.db.models import QuerySet
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from studies.core import rights
from studies.images import duplicates
from studies.models import DuplicatePair
from studies.web.api.base import StudyView


class DuplicateSerializer(serializers.ModelSerializer):
    first = serializers.CharField(read_only=True)
    second = serializers.CharField(read_only=True)

    class Meta:
        model = DuplicatePair
        fields = ["id", "first", "second", "matches", "verdict"]
        read_only_fields = ["matches"]
        extra_kwargs = {"verdict": {"required": True}}


class DuplicateViewSet(mixins.ListModelMixin, StudyView):
    queryset = DuplicatePair.objects.none()
    serializer_class = DuplicateSerializer
    roles = rights.UPLOADERS

    def visible(self) -> QuerySet[DuplicatePair]:
        return rights.duplicate_pairs(self.user).filter(first__study=self.study).select_related("first", "second")

    def update(self, request: Request, study: str, pk: str) -> Response:
        duplicates.judge_pair(user=self.user, pair=(pair := self.get_object()), **self.read(DuplicateSerializer))
        return self.show(pair)
