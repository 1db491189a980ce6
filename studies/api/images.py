from typing import Any

from django.core.files.storage import default_storage
from django.db.models import Exists, OuterRef, QuerySet
from django.http import FileResponse, Http404, HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from studies import rights, storage
from studies.api.base import ProgressSerializer, StudyView, View, by_name
from studies.filters import ImageFilter
from studies.models import Border, DuplicatePair, Image, Withdrawal
from studies.services import audit, candidates, duplicates, images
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


class BorderSerializer(serializers.ModelSerializer):
    image = serializers.CharField()
    author = serializers.CharField(allow_null=True)

    class Meta:
        model = Border
        fields = [
            "id",
            "image",
            "kind",
            "source",
            "name",
            "version",
            "author",
            "started_from",
            "area",
            "reason",
            "created_at",
        ]


class BorderQuery(serializers.Serializer):
    image = serializers.CharField(required=False)
    name = serializers.CharField(required=False)


class SelectorSerializer(serializers.Serializer):
    run = serializers.CharField(allow_null=True, help_text="A border-selection run, or null for the shipped selector.")


class BorderViewSet(StudyView):
    queryset, serializer_class = Border.objects.none(), BorderSerializer

    def visible(self) -> QuerySet[Border]:
        return Border.objects.filter(image__study=self.study, image__rejected="").select_related("image", "author")

    @extend_schema(parameters=[BorderQuery])
    def list(self, request: Request, study: str) -> Response:
        query = {{"image": "image__code"}.get(k, k): v for k, v in self.read(BorderQuery, request.query_params).items()}
        return self.show_page(self.visible().filter(**query).defer("mask", "features", "drawing"), BorderSerializer)

    @extend_schema(responses={(200, "image/png"): OpenApiTypes.BINARY})
    @action(detail=True)
    def mask(self, request: Request, study: str, pk: str) -> HttpResponse:
        return HttpResponse(bytes(get_object_or_404(self.visible().exclude(area=None), pk=pk).mask or b""), "image/png")

    @extend_schema(request=None, responses={202: ProgressSerializer})
    @action(["post"], detail=False)
    def compute(self, request: Request, study: str) -> Response:
        """Compute every algorithm's border, and `auto`, for the images that lack them."""
        return Response(ProgressSerializer(candidates.compute_borders(user=self.user, study=self.study)).data, 202)

    @extend_schema(request=SelectorSerializer, responses={202: ProgressSerializer})
    @action(["post"], detail=False)
    def selector(self, request: Request, study: str) -> Response:
        """Make a run's selector the study's own, and choose `auto` anew."""
        rights.require_role(self.user, self.study, rights.OWNERS)
        run = by_name(self.study.runs.all(), "run", self.read(SelectorSerializer)["run"])
        return Response(
            ProgressSerializer(candidates.adopt_selector(user=self.user, study=self.study, run=run)).data, 202
        )


class DuplicateSerializer(serializers.ModelSerializer):
    first = serializers.CharField(read_only=True)
    second = serializers.CharField(read_only=True)

    class Meta:
        model = DuplicatePair
        fields = ["id", "first", "second", "matches", "verdict"]
        read_only_fields = ["matches"]
        extra_kwargs = {"verdict": {"required": True}}


class DuplicateViewSet(mixins.ListModelMixin, StudyView):
    queryset, serializer_class, roles = DuplicatePair.objects.none(), DuplicateSerializer, rights.UPLOADERS

    def visible(self) -> QuerySet[DuplicatePair]:
        return rights.duplicate_pairs(self.user).filter(first__study=self.study).select_related("first", "second")

    def update(self, request: Request, study: str, pk: str) -> Response:
        duplicates.judge_pair(user=self.user, pair=(pair := self.get_object()), **self.read(DuplicateSerializer))
        return self.show(pair)
