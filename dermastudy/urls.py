from django.urls import include, path

from studies.web import admin
from workers.health import healthz

urlpatterns = [
    path("healthz", healthz, name="healthz"),
    path("admin/", admin.site.urls),
    path("api/", include("studies.web.api.urls")),
    path("", include("studies.web.pages.urls")),
]
handler404 = "studies.web.api.errors.not_found"
