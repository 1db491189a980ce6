from django.apps import AppConfig
from django.conf import settings


class WorkersConfig(AppConfig):
    name = "workers"

    def ready(self) -> None:
        if settings.CELERY_BROKER_URL:
            from studies.jobs.batches import jobs_queued
            from workers.celery import publish

            jobs_queued.connect(publish)
