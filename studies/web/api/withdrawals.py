from typing import Any

from django.contrib.auth.models import User
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from studies.core import rights
from studies.privacy import persons, withdrawal
from studies.privacy.withdrawal import Erasure, releases_with
from studies.web.api.base import StudyView, by_name
from studies.web.api.inputs import endpoint


class DoubtSerializer(serializers.Serializer):
    image = serializers.CharField()
    reason = serializers.CharField()


class ErasureSerializer(serializers.Serializer):
    code = serializers.CharField(allow_null=True, help_text="The tombstone's. Null in a dry run.")
    image_codes = serializers.ListField(child=serializers.CharField())
    created_at = serializers.DateTimeField(allow_null=True)
    left = DoubtSerializer(many=True, help_text="Your images that are not erased, and may be the same person's.")
    releases = serializers.SerializerMethodField(help_text="By release, the ids that the images have there.")

    def get_releases(self, erasure: dict[str, Any]) -> dict[str, list[str]]:
        return releases_with(erasure["image_codes"])

    @classmethod
    def of(cls, erasure: Erasure, user: User) -> Any:
        return cls({**vars(erasure.tombstone), "left": persons.visible_to(user, erasure.left)}).data


class PatientSerializer(serializers.Serializer):
    site = serializers.CharField()
    patient = serializers.CharField(max_length=200, help_text="The site's own id.")
    dry_run = serializers.BooleanField(default=False, help_text="List what would go, and erase nothing.")


class WithdrawalView(StudyView):
    roles = rights.UPLOADERS

    @endpoint(operation_id="withdraw", request=PatientSerializer, responses=ErasureSerializer)
    def withdraw(self, request: Request, study: str) -> Response:
        """Erase a patient and everything derived from them, for good."""
        data = self.read(PatientSerializer)
        site = by_name(rights.own_sites(self.user).filter(study=self.study), "site of yours", data["site"])
        if not data["dry_run"]:
            erasure = withdrawal.withdraw_patient(user=self.user, site=site, patient_id=data["patient"])
            return Response(ErasureSerializer.of(erasure, self.user))
        person = withdrawal.find_patient(user=self.user, site=site, patient_id=data["patient"])
        left = persons.visible_to(self.user, persons.doubts(person))
        found = {"code": None, "image_codes": person.images, "created_at": None, "left": left}
        return Response(ErasureSerializer(found).data)
