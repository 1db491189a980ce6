from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse


class PrivatePagesMiddleware:
    """Keeps study data out of shared caches, and out of the browser's unless a view allows it."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        # Nothing has a NUL in its name, and PostgreSQL cannot look one up.
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return JsonResponse({"detail": "Not found."}, status=404)
        response = self.get_response(request)
        response.headers.setdefault("Cache-Control", "private, no-store")
        return response
