"""What `dermastudy check --deploy` looks at, beyond Django's own checks."""

from typing import Any

from django.core import checks
from django.core.files.storage import default_storage


def bucket_keeps_no_versions(**_: Any) -> list[checks.CheckMessage]:
    if (bucket := getattr(default_storage, "bucket", None)) is None:
        return []
    from botocore.exceptions import BotoCoreError, ClientError  # optional

    hint = "Erased patients' files would live on as old versions. Use a bucket that has never had versioning."
    try:
        status = bucket.Versioning().status
    except (BotoCoreError, ClientError) as error:
        return [checks.Warning(f"Whether the bucket is versioned cannot be told: {error}", hint, id="studies.W002")]
    return [checks.Warning(f"The bucket's versioning is {status.lower()}.", hint, id="studies.W001")] if status else []
