from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from studies.runs import registry
from studies.runs.parameters import describe
from studies.web.api.base import View


class ParameterSerializer(serializers.Serializer):
    name = serializers.CharField()
    default = serializers.JSONField()
    help = serializers.CharField()
    low = serializers.FloatField(allow_null=True)
    high = serializers.FloatField(allow_null=True)
    choices = serializers.ListField(child=serializers.CharField())


class MethodSerializer(serializers.Serializer):
    name = serializers.CharField()
    summary = serializers.CharField()
    parameters = ParameterSerializer(many=True)


class MethodViewSet(View):
    serializer_class = MethodSerializer
    pagination_class = None
    filter_backends = []

    def list(self, request: Request) -> Response:
        methods = [
            {"name": name, "summary": method.summary, "parameters": describe(method.parameters)}
            for name, method in registry.startable().items()
        ]
        return Response(MethodSerializer(methods, many=True).data)
