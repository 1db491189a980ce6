"""The releases that were made, and the notices to take their images down."""

from django.db.models import Count, QuerySet
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from studies.core import rights
from studies.images import take_downs
from studies.models import Release, TakeDown
from studies.web.api.base import StudyView
from studies.web.api.inputs import endpoint


class ReleaseSerializer(serializers.ModelSerializer):
    size = serializers.IntegerField(help_text="Its number of images. The table `releases` lists them.")

    class Meta:
        model = Release
        fields = ["name", "cohort_name", "size", "created_at"]


class ReleaseViewSet(mixins.ListModelMixin, StudyView):
    queryset = Release.objects.none()
    serializer_class = ReleaseSerializer
    roles = rights.OWNERS

    def visible(self) -> QuerySet[Release]:
        return rights.releases(self.user).filter(study=self.study).annotate(size=Count("images"))


class TakeDownSerializer(serializers.ModelSerializer):
    release = serializers.CharField(source="released.release")
    public_id = serializers.CharField(source="released.public_id")

    class Meta:
        model = TakeDown
        fields = ["id", "release", "public_id", "reason", "created_at", "done_at", "done_by"]


class DoneSerializer(serializers.Serializer):
    done = serializers.BooleanField(default=True, help_text="False opens the notice again.")


class TakeDownViewSet(mixins.ListModelMixin, StudyView):
    queryset = TakeDown.objects.none()
    serializer_class = TakeDownSerializer
    roles = rights.OWNERS

    def visible(self) -> QuerySet[TakeDown]:
        releases = rights.releases(self.user).filter(study=self.study)
        return TakeDown.objects.filter(released__release__in=releases).select_related("released__release")

    @endpoint(request=DoneSerializer)
    @action(["post"], detail=True)
    def done(self, request: Request, study: str, pk: str) -> Response:
        """Record that the image has been removed wherever it was published."""
        notice = self.get_object()
        take_downs.mark_done(user=self.user, study=self.study, notice_ids=[notice.pk], **self.read(DoneSerializer))
        return self.show(notice)
