"""The product's settings in a throwaway home. Worker processes and commands that tests start use them too."""

import atexit
import os
import shutil
import tempfile

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1")  # as the command does

if "DERMASTUDY_TEST_CHILD" not in os.environ:
    os.environ["DERMASTUDY_HOME"] = tempfile.mkdtemp(prefix="dermastudy-test-")
    atexit.register(shutil.rmtree, os.environ["DERMASTUDY_HOME"], ignore_errors=True)
    for name in (
        "CELERY_BROKER_URL",
        "DERMASTUDY_S3_BUCKET",
        "DERMASTUDY_URL",
        "DATABASE_URL",
        "DERMASTUDY_SMTP_URL",
        "DERMASTUDY_OIDC_URL",
    ):
        os.environ.pop(name, None)
    if "TEST_DATABASE_URL" in os.environ:
        os.environ["DATABASE_URL"] = os.environ["TEST_DATABASE_URL"]

from dermastudy.settings import *  # noqa: F403
from dermastudy.settings import DATABASE, HOME

PASSWORD_HASHERS = [
    f"django.contrib.auth.hashers.{name}PasswordHasher" for name in ("MD5", "PBKDF2")
]  # quick, then real
WHITENOISE_AUTOREFRESH = True  # or each test client would list every static file
if DATABASE["ENGINE"].endswith("sqlite3"):
    DATABASE["TEST"] = {"NAME": HOME / "test.sqlite3"}  # a file, so that threads meet real locks
    DATABASE["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
if "DERMASTUDY_TEST_CHILD" not in os.environ:
    DATABASE["CONN_MAX_AGE"] = 0
