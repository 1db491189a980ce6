import dataclasses
from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from studies.runs import registry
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
    serializer_class, pagination_class, filter_backends = MethodSerializer, None, []

    def list(self, request: Request) -> Response:
        def described(name: str) -> dict[str, Any]:
            fields = dataclasses.fields((method := registry.get(name)).parameters)
            return {
                "name": name,
                "summary": method.summary,
                "parameters": [{"name": f.name, "default": f.default, **f.metadata} for f in fields],
            }

        return Response(MethodSerializer(map(described, registry.STARTABLE), many=True).data)
