from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from studies import rights
from studies.api.base import ProgressSerializer, StudyView, View, by_name
from studies.jobs import batches
from studies.models import Batch, Membership, Role, Site, Study
from studies.services import people
from studies.services.studies import create_site, create_study


class StudySerializer(serializers.ModelSerializer):
    class Meta:
        model = Study
        fields = ["slug", "title", "description", "synthetic", "created_at"]
        extra_kwargs: dict[str, Any] = {"slug": {"validators": []}}


class StudyViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, View):
    serializer_class = StudySerializer
    lookup_field, lookup_url_kwarg = "slug", "study"

    def get_queryset(self) -> QuerySet[Study]:
        return Study.objects.none() if getattr(self, "swagger_fake_view", False) else rights.studies(self.user)

    def create(self, request: Request) -> Response:
        return self.show(create_study(user=self.user, **self.read(StudySerializer)), 201)


class SiteSerializer(serializers.ModelSerializer):
    class Meta:
        model = Site
        fields = ["name"]


class SiteViewSet(mixins.ListModelMixin, StudyView):
    queryset, serializer_class, roles = Site.objects.none(), SiteSerializer, rights.VIEWERS

    def visible(self) -> QuerySet[Site]:
        return rights.visible_sites(self.user).filter(study=self.study)

    def create(self, request: Request, study: str) -> Response:
        rights.require_role(self.user, self.study, rights.OWNERS)
        return self.show(create_site(user=self.user, study=self.study, **self.read(SiteSerializer)), 201)


class MemberSerializer(serializers.ModelSerializer):
    user = serializers.CharField()
    site = serializers.CharField(allow_null=True)

    class Meta:
        model = Membership
        fields = ["id", "user", "role", "site"]


class InvitationSerializer(serializers.Serializer):
    role = serializers.ChoiceField(Role.choices, write_only=True)
    site = serializers.CharField(required=False, write_only=True, help_text="For a contributor.")
    link = serializers.CharField(read_only=True, help_text="Works once, within seven days.")


class MemberViewSet(mixins.ListModelMixin, StudyView):
    queryset, serializer_class, roles = Membership.objects.none(), MemberSerializer, rights.OWNERS

    def visible(self) -> QuerySet[Membership]:
        return self.study.memberships.select_related("user", "site")

    @extend_schema(request=InvitationSerializer, responses={201: InvitationSerializer})
    def create(self, request: Request, study: str) -> Response:
        """Make a one-time invitation link."""
        data = self.read(InvitationSerializer)
        site = by_name(self.study.sites.all(), "site", data.get("site"))
        link = people.invite(user=self.user, study=self.study, role=data["role"], site=site)
        return Response({"link": request.build_absolute_uri(link)}, 201)

    def destroy(self, request: Request, study: str, pk: str) -> Response:
        people.remove_role(user=self.user, membership=self.get_object())
        return Response(status=204)


class BatchViewSet(mixins.RetrieveModelMixin, StudyView):
    """Background work: a run, an upload, automatic borders or a duplicate search."""

    queryset, serializer_class, roles = Batch.objects.none(), ProgressSerializer, rights.VIEWERS

    def visible(self) -> QuerySet[Batch]:
        return rights.batches(self.user).filter(study=self.study)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, study: str, pk: str) -> Response:
        batches.cancel(user=self.user, batch=(batch := self.get_object()))
        return self.show(batch)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def retry(self, request: Request, study: str, pk: str) -> Response:
        batches.retry(user=self.user, batch=(batch := self.get_object()))
        return self.show(batch)
