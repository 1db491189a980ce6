from django.db.models import QuerySet
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.exceptions import NotFound
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from studies.core import rights
from studies.core.errors import Refusal
from studies.formats.archives import read_whole
from studies.methods.validation.starting import start_validation
from studies.models import TrainedModel
from studies.runs.trained.model import MOST_BYTES
from studies.runs.trained.records import find_model, import_model
from studies.runs.trained.training import start_training
from studies.web.api.batches import BatchSerializer
from studies.web.api.inputs import endpoint
from studies.web.api.runs import ChosenMethodSerializer, FeaturesSerializer, NamedRunSerializer, RunSerializer
from studies.web.api.shelving import ShelvedView


class TrainedModelSerializer(serializers.ModelSerializer):
    cohort = serializers.CharField(allow_null=True, help_text="Null for a model that came in a file.")
    batch = BatchSerializer(allow_null=True)
    created_by = serializers.CharField(allow_null=True)
    usable = serializers.BooleanField()

    class Meta:
        model = TrainedModel
        fields = [
            "name",
            "version",
            "method",
            "parameters",
            "cohort",
            "batch",
            "usable",
            "card",
            "digest",
            "withdrawn",
            "archived",
            "created_by",
            "created_at",
        ]


class TrainingSerializer(ChosenMethodSerializer):
    cohort = serializers.CharField()
    name = serializers.CharField(help_text="One that is taken gets a new version.")


class ValidationSerializer(NamedRunSerializer, FeaturesSerializer):
    pass


class ModelFileSerializer(serializers.Serializer):
    file = serializers.FileField()


class TrainedModelViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, ShelvedView):
    """A model goes by `NAME:VERSION`, or by `NAME` for its latest. Its file is the export `model`."""

    queryset = TrainedModel.objects.none()
    serializer_class = TrainedModelSerializer
    lookup_field = "name"

    def visible(self) -> QuerySet[TrainedModel]:
        listed = rights.trained_models(self.user).filter(study=self.study)
        return listed.select_related("cohort", "batch", "created_by").defer("data", "inputs")

    def get_object(self) -> TrainedModel:
        try:
            return find_model(self.study, self.kwargs["name"])
        except Refusal as refusal:
            raise NotFound(str(refusal)) from None

    @endpoint(request=TrainingSerializer)
    def create(self, request: Request, study: str) -> Response:
        """Train one on a whole cohort."""
        return self.show(start_training(**self.read_with_cohort(TrainingSerializer)), 201)

    @endpoint(operation_id="models_import", request=ModelFileSerializer, responses={201: TrainedModelSerializer})
    def load(self, request: Request, study: str) -> Response:
        """Take in a model file. One that the study has already is not added again."""
        data = read_whole(self.read(ModelFileSerializer)["file"], MOST_BYTES)
        return self.show(import_model(user=self.user, study=self.study, data=data), 201)

    @endpoint(request=ValidationSerializer, responses={201: RunSerializer})
    @action(["post"], detail=True)
    def validate(self, request: Request, study: str, name: str) -> Response:
        """Start a run that scores a cohort at the model's frozen threshold."""
        run = start_validation(record=self.get_object(), **self.read_with_cohort(ValidationSerializer))
        return Response(RunSerializer(run).data, 201)


IMPORT = TrainedModelViewSet.as_view({"post": "load"}, parser_classes=[MultiPartParser])
