from typing import Any

from django.db.models import QuerySet
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from studies.core import rights
from studies.core.studies import create_site, create_study
from studies.models import Site, Study
from studies.web.api.base import StudyView, View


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
