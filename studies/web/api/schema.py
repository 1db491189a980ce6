from typing import Any

from drf_spectacular.openapi import AutoSchema

from studies.web.api.errors import ErrorSerializer

ERRORS = {"400": "Refused", "401": "Not logged in", "403": "Not allowed", "404": "Not found", "409": "Out of date"}


class Schema(AutoSchema):
    def _get_response_bodies(self, direction: Any = "response") -> Any:
        error = {"application/json": {"schema": self.resolve_serializer(ErrorSerializer, direction).ref}}
        errors = {status: {"description": text, "content": error} for status, text in ERRORS.items()}
        return super()._get_response_bodies(direction) | errors
