from typing import Any

from django.contrib.auth.models import User
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from studies.core import rights
from studies.privacy import persons, withdrawal
from studies.privacy.withdrawal import Erasure, visible_releases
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
    releases = serializers.DictField(
        child=serializers.ListField(child=serializers.CharField()),
        help_text="For owners: by release, the ids that the images have there.",
    )

    @classmethod
    def of(cls, erasure: Erasure, user: User) -> Any:
        releases = visible_releases(user, erasure.tombstone.site.study, erasure.releases)
        return cls(
            {**vars(erasure.tombstone), "left": persons.visible_to(user, erasure.left), "releases": releases}
        ).data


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
        releases = visible_releases(self.user, self.study, withdrawal.releases_of(person))
        images = persons.own_images(self.user, person.images)
        found = {"code": None, "image_codes": images, "created_at": None, "left": left, "releases": releases}
        return Response(ErasureSerializer(found).data)
