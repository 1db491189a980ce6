import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.utils import timezone

from studies.accounts import factors
from studies.images import damage
from studies.management.base import PlainCommand
from studies.models import Damage, Study
from studies.privacy import verification
from studies.privacy.restoring import restore


class Command(PlainCommand):
    help = "Fill an empty installation, on either database, from a backup."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> None:
        created = timezone.localtime(restore(path=options["file"]))
        for study in list(Study.objects.all()):
            for ids in verification.plan(study):
                findings = damage.examine_all(study.images.filter(pk__in=ids), os.cpu_count() or 1)
                damage.record(study, findings)
        for found in Damage.objects.select_related("image"):
            self.say(f"{found}, as it was when the backup was made. `dermastudy verify` says how to mend it.")
        self.say(
            f"Restored the backup of {created:%Y-%m-%d %H:%M %Z}. Patients who withdrew consent after that are back."
            " To erase them again, take each study's latest `withdrawals` table"
            " (`dermastudy export STUDY withdrawals -o withdrawals.csv`, on the newer installation)"
            " and run `dermastudy ingest STUDY withdrawals.csv` here."
            " Do the same with the table `refusals`, for those who have refused publication since."
        )
        if names := [account.username for account in factors.with_unreadable_factors()]:
            self.say(
                f"The second factors of these accounts were stored under another key: {', '.join(names)}."
                " They cannot log in until you set DERMASTUDY_FACTOR_KEY to the old installation's key (by default"
                " the text of the file `secret-key` in its home). Without that key, each has to enroll again:"
                " `dermastudy user NAME --remove-second-factor`."
            )
