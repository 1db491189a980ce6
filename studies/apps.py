from typing import Any

from django.apps import AppConfig
from django.contrib.admin import apps as admin_apps
from django.core import checks
from django.core.management import call_command
from django.db.models.signals import post_migrate

from studies.core.checks import bucket_keeps_no_versions
from studies.core.immutability import install_triggers


def plugins_load(**_: Any) -> list[checks.CheckMessage]:
    from studies.runs.registry import plugin_problems  # needs the models

    return [checks.Warning(problem, id="studies.W003") for problem in plugin_problems()]


def make_cache_table(using: str, **_: Any) -> None:
    call_command("createcachetable", database=using, verbosity=0)


class StudiesConfig(AppConfig):
    name = "studies"
    default = True

    def ready(self) -> None:
        post_migrate.connect(install_triggers, sender=self)
        post_migrate.connect(make_cache_table, sender=self)
        checks.register(bucket_keeps_no_versions, deploy=True)
        checks.register(plugins_load)


class OwnerAdminConfig(admin_apps.SimpleAdminConfig):
    """The URLs import `studies.web.admin`, so that commands and workers need not."""

    default = False
    default_site = "studies.web.admin_site.OwnerAdminSite"
