"""Correcting ids and names, and recording consent to publication."""

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from studies.core import rights
from studies.images import consent, renaming, shared_ids
from studies.web.api.base import StudyView, by_name
from studies.web.api.inputs import endpoint


class RenameSerializer(serializers.Serializer):
    site = serializers.CharField()
    kind = serializers.CharField(help_text="`patient`, `lesion` or `image`.")
    old = serializers.CharField(max_length=255, help_text="The site's own id, or the image's name.")
    new = serializers.CharField(max_length=255)
    join = serializers.BooleanField(default=False, help_text="If another record has the new id, make the two one.")


class RenamedSerializer(serializers.Serializer):
    detail = serializers.CharField()


class RenameView(StudyView):
    roles = rights.UPLOADERS

    @endpoint(operation_id="rename", request=RenameSerializer, responses=RenamedSerializer)
    def rename(self, request: Request, study: str) -> Response:
        """Correct the id of a patient or a lesion, or an image's name. All that is recorded of it stays with it."""
        data = self.read(RenameSerializer)
        site = by_name(rights.own_sites(self.user).filter(study=self.study), "site of yours", data.pop("site"))
        return Response({"detail": renaming.rename(user=self.user, site=site, **data)})


class ConsentSerializer(serializers.Serializer):
    code = serializers.CharField(help_text="The issued code of the patient, or of one of their images.")
    answer = serializers.CharField(allow_blank=True, help_text="`yes`, `no`, or empty for none.")
    lift = serializers.BooleanField(default=False, write_only=True, help_text="Needed to end a refusal.")


class ConsentView(StudyView):
    roles = rights.UPLOADERS

    @endpoint(operation_id="record_consent", request=ConsentSerializer, responses=ConsentSerializer)
    def record(self, request: Request, study: str) -> Response:
        """Record whether a patient permits publication. The answer holds for all their photos."""
        person = consent.set_answer(user=self.user, study=self.study, **self.read(ConsentSerializer))
        return Response({"code": person.code, "answer": consent.answer_of(person)})


class NamesakeSerializer(serializers.Serializer):
    patient = serializers.CharField(help_text="An issued code.")
    other = serializers.CharField(help_text="The code of a patient whom one table listed under the same id.")
    same = serializers.BooleanField(help_text="True makes them one patient, for good.")


class NamesakeView(StudyView):
    roles = rights.OWNERS

    @endpoint(operation_id="judge_namesakes", request=NamesakeSerializer, responses={204: None})
    def judge(self, request: Request, study: str) -> Response:
        """Say whether two sites' patients with one id are one person."""
        data = self.read(NamesakeSerializer)
        patient = by_name(self.study.patients.all(), "patient", data["patient"], "code")
        shared_ids.judge_namesake(user=self.user, patient=patient, other_code=data["other"], same=data["same"])
        return Response(status=204)
