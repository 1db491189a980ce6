"""One shape for every error: {"detail": text}, with "fields" where single inputs are at fault."""

from typing import Any

from rest_framework import exceptions, serializers
from rest_framework.response import Response
from rest_framework.views import exception_handler

from studies.errors import Conflict, Refusal


class ErrorSerializer(serializers.Serializer):
    detail = serializers.CharField()
    fields = serializers.DictField(required=False)  # type: ignore[assignment]


def first_message(detail: Any, where: str = "") -> str:
    if isinstance(detail, dict):
        key = next(key for key in detail if detail[key])
        return first_message(detail[key], where or ("" if key == "non_field_errors" else f"{key}: "))
    return first_message(next(filter(None, detail)), where) if isinstance(detail, list) else f"{where}{detail}"


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, Refusal):
        return Response({"detail": str(error)}, 409 if isinstance(error, Conflict) else 400)
    if isinstance(error, exceptions.ValidationError):
        fields = {"fields": error.detail} if isinstance(error.detail, dict) else {}
        return Response({"detail": first_message(error.detail), **fields}, 400)
    return exception_handler(error, context)
