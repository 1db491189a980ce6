"""What cohorts, runs and models share: they can be archived, and deleted."""

from typing import Any

from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from studies.runs import shelving
from studies.web.api.base import StudyView, by_name
from studies.web.api.inputs import endpoint


class ArchiveSerializer(serializers.Serializer):
    archived = serializers.BooleanField(default=True, help_text="False brings it back.")


class ShelvedView(StudyView):
    def read_with_cohort(self, serializer: type[serializers.Serializer]) -> dict[str, Any]:
        data = self.read(serializer)
        return data | {"user": self.user, "cohort": by_name(self.study.cohorts.all(), "cohort", data["cohort"])}

    @endpoint(request=ArchiveSerializer)
    @action(["post"], detail=True)
    def archive(self, request: Request, **_: Any) -> Response:
        shelving.set_archived(user=self.user, work=(work := self.get_object()), **self.read(ArchiveSerializer))
        return self.show(work)

    def destroy(self, request: Request, **_: Any) -> Response:
        """Delete it for good, if nothing uses it."""
        shelving.delete_work(user=self.user, work=self.get_object())
        return Response(status=204)
