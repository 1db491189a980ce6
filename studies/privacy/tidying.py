"""Clearing up after time has passed or a process was killed. Every command does it first, and workers each minute."""

import logging
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from studies.core import leftovers
from studies.models import Submission, Upload

logger = logging.getLogger(__name__)


def tidy() -> None:
    try:
        if Upload.objects.filter(step__in=Upload.UNCONFIRMED).exists():
            from studies.intake.uploads import abandon_forgotten_uploads  # most commands need nothing of intake

            abandon_forgotten_uploads()
        leftovers.sweep()
        expired = timezone.now() - timedelta(seconds=settings.SESSION_COOKIE_AGE)
        if (old := Submission.objects.filter(created_at__lt=expired)).exists():
            old.delete()
    except Exception as error:  # such as a full disk, which must not keep anyone from making a backup
        logger.warning("Leftover files could not be cleared up, and the next command will try again: %s", error)
