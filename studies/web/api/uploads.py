from typing import Any

from django.db.models import QuerySet
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from studies.core import rights
from studies.core.errors import Refusal
from studies.intake import uploads
from studies.models import Border, Upload, UploadItem, Variable
from studies.web.api.base import StudyView, by_name
from studies.web.api.batches import BatchSerializer
from studies.web.api.inputs import endpoint


class UploadSerializer(serializers.ModelSerializer):
    site = serializers.CharField(allow_null=True)
    batch = BatchSerializer(allow_null=True)
    url = serializers.CharField(source="get_absolute_url", help_text="Its page.")

    class Meta:
        model = Upload
        fields = [
            "id",
            "site",
            "borders",
            "step",
            "batch",
            "column_map",
            "unknown_columns",
            "new_variables",
            "url",
            "created_at",
        ]


class NewUploadSerializer(serializers.Serializer):
    site = serializers.CharField(required=False, allow_blank=True, help_text="Owners may leave it to the table.")
    borders = serializers.CharField(default=Border.MANUAL, help_text="The name of the tool that made the masks.")
    mask_frame = serializers.ChoiceField(Upload.MaskFrame.choices, default="", allow_blank=True)


class FilesSerializer(serializers.Serializer):
    files = serializers.ListField(child=serializers.FileField(allow_empty_file=True), min_length=1)
    paths = serializers.ListField(
        child=serializers.CharField(), required=False, help_text="With folders, one per file."
    )


class KeptSerializer(serializers.Serializer):
    type = serializers.ChoiceField(Variable.Type.values, required=False, help_text="Left out: the likely one.")
    of = serializers.ChoiceField(Variable.Of.values, required=False)


class PreviewSerializer(serializers.Serializer):
    keep = serializers.DictField(
        child=KeptSerializer(), required=False, help_text="Unknown columns to make variables of."
    )
    column_map = serializers.DictField(child=serializers.CharField(), required=False, help_text="Column → field.")


class UploadItemSerializer(serializers.ModelSerializer):
    image = serializers.CharField(allow_null=True)
    outcome = serializers.CharField()

    class Meta:
        model = UploadItem
        fields = ["path", "row", "kind", "name", "outcome", "message", "image"]


class UploadViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, StudyView):
    """Create one, send `files`, ask for a `preview`, read its `items`, then `confirm`."""

    queryset, serializer_class, roles = Upload.objects.none(), UploadSerializer, rights.UPLOADERS

    def visible(self) -> QuerySet[Upload]:
        return rights.uploads(self.user).filter(study=self.study).select_related("site", "batch", "study")

    @endpoint(request=NewUploadSerializer)
    def create(self, request: Request, study: str) -> Response:
        data, sites = self.read(NewUploadSerializer), rights.own_sites(self.user).filter(study=self.study)
        site = by_name(sites, "site of yours", data.pop("site", None))
        if site is None and sites.count() == 1 and not rights.has_role(self.user, self.study, rights.OWNERS):
            site = sites.get()
        return self.show(uploads.open_upload(user=self.user, study=self.study, site=site, **data), 201)

    @endpoint(request=FilesSerializer)
    @action(["post"], detail=True, parser_classes=[MultiPartParser])
    def files(self, request: Request, study: str, pk: str) -> Response:
        upload, data = self.get_object(), self.read(FilesSerializer)
        paths = data.get("paths") or [file.name for file in data["files"]]
        if len(paths) != len(data["files"]):
            raise Refusal("Send as many paths as files, or none.")
        files: list[Any] = [(path, file.open) for path, file in zip(paths, data["files"], strict=True)]
        uploads.add_files(user=self.user, upload=upload, files=files)
        return self.show(upload)

    @endpoint(request=PreviewSerializer)
    @action(["post"], detail=True)
    def preview(self, request: Request, study: str, pk: str) -> Response:
        uploads.preview_upload(user=self.user, upload=(upload := self.get_object()), **self.read(PreviewSerializer))
        return self.show(upload)

    @endpoint(responses=UploadItemSerializer(many=True))
    @action(detail=True)
    def items(self, request: Request, study: str, pk: str) -> Response:
        return self.show_page(
            self.get_object().items.select_related("image").defer("mask", "content"), UploadItemSerializer
        )

    @endpoint(request=None)
    @action(["post"], detail=True)
    def confirm(self, request: Request, study: str, pk: str) -> Response:
        uploads.confirm_upload(user=self.user, upload=(upload := self.get_object()))
        return self.show(upload)

    @endpoint(request=None)
    @action(["post"], detail=True)
    def abandon(self, request: Request, study: str, pk: str) -> Response:
        uploads.abandon_upload(user=self.user, upload=(upload := self.get_object()))
        return self.show(upload)
