"""The Django admin: owners manage their own studies here, through the same services as the pages."""

from django.contrib.admin import site

from studies.web.admin import cohorts, images, runs, studies

__all__ = ["cohorts", "images", "runs", "site", "studies"]
