from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse


class PrivatePagesMiddleware:
    """Keeps study data out of shared caches, and out of the browser's unless a view allows it."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if "\0" in request.path or "%00" in request.META.get(
            "QUERY_STRING", ""
        ):  # nothing has such a name, and PostgreSQL cannot look one up
            return JsonResponse({"detail": "Not found."}, status=404)
        response = self.get_response(request)
        response.headers.setdefault("Cache-Control", "private, no-store")
        return response
