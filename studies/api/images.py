from typing import Any

from django.core.files.storage import default_storage
from django.db.models import Exists, OuterRef, QuerySet
from django.http import FileResponse, Http404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from studies import rights, storage
from studies.api.base import StudyView, View
from studies.filters import ImageFilter
from studies.models import Image, Withdrawal
from studies.services import audit, images
from studies.services.withdrawal import withdraw_consent

FILES = (*storage.RENDITIONS, "original")


class ImageSerializer(serializers.ModelSerializer):
    source_name = serializers.SerializerMethodField(help_text="Null unless you may identify this site's images.")
    site = serializers.CharField()
    patient = serializers.CharField(allow_null=True, help_text="The issued code.")
    lesion = serializers.CharField(allow_null=True, help_text="The issued code.")
    sex = serializers.CharField()
    skin_type = serializers.CharField()

    class Meta:
        model = Image
        fields = [
            "code",
            "source_name",
            "site",
            "patient",
            "lesion",
            *Image.DETAILS,
            "width",
            "height",
            "border",
            "rejected",
        ]

    def get_source_name(self, image: Any) -> str | None:
        return image.source_name if image.own else None


ImageEditSerializer = type(
    "ImageEditSerializer",
    (serializers.Serializer,),
    {field: serializers.CharField(required=False, allow_blank=True) for field in images.EDITABLE},
)


class RejectionSerializer(serializers.Serializer):
    reason = serializers.CharField(allow_blank=True, max_length=200, help_text="Empty releases the image.")


class WithdrawalSerializer(serializers.ModelSerializer):
    class Meta:
        model = Withdrawal
        fields = ["code", "image_codes", "created_at"]


class ImageViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, StudyView):
    queryset, serializer_class, roles = Image.objects.none(), ImageSerializer, rights.VIEWERS
    lookup_field, filterset_class = "code", ImageFilter

    def visible(self) -> QuerySet[Image]:
        own = Exists(rights.own_sites(self.user).filter(pk=OuterRef("site")))
        return (
            rights.images(self.user)
            .filter(study=self.study)
            .select_related("site", "patient", "lesion")
            .annotate(own=own)
        )

    def own_object(self) -> Image:
        rights.require(rights.own_images(self.user), (image := self.get_object()).pk)
        return image

    @extend_schema(request=ImageEditSerializer)
    def partial_update(self, request: Request, study: str, code: str) -> Response:
        """Values are text, read as a table's cells are. `patient` and `lesion` take the site's own ids."""
        return self.show(
            images.edit_image(user=self.user, image=self.own_object(), cells=self.read(ImageEditSerializer))
        )

    @extend_schema(request=RejectionSerializer)
    @action(["post"], detail=True)
    def reject(self, request: Request, study: str, code: str) -> Response:
        images.reject_image(user=self.user, image=(image := self.own_object()), **self.read(RejectionSerializer))
        return self.show(image)

    @extend_schema(request=None, responses=WithdrawalSerializer)
    @action(["post"], detail=True)
    def withdraw(self, request: Request, study: str, code: str) -> Response:
        """Erase this image's patient and everything derived from them, for good."""
        return Response(WithdrawalSerializer(withdraw_consent(user=self.user, image=self.get_object())).data)


class ImageFileView(View):
    @extend_schema(
        operation_id="image_file",
        parameters=[OpenApiParameter("file", str, "path", enum=FILES)],
        responses={(200, "*/*"): OpenApiTypes.BINARY},
    )
    def retrieve(self, request: Request, code: str, file: str) -> FileResponse:
        """The working image, a JPEG of it, or for its own site and owners, the original."""
        if file not in FILES:
            raise Http404
        if file == "original":
            image = get_object_or_404(rights.own_images(self.user), code=code, rejected="")
            audit.record(image.study, self.user, "original downloaded", code)
            return FileResponse(
                default_storage.open(image.original), as_attachment=True, filename=code + image.original_suffix
            )
        image = get_object_or_404(rights.viewable_pixels(self.user), code=code)
        stored = default_storage.open(storage.rendition_key(image.study_id, image.pixel_hash, file))
        return FileResponse(stored, filename=f"{code}-{file}", headers={"Cache-Control": "private, max-age=300"})
