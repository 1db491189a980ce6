import pytest

from tests.servers import Postgres, Redis


@pytest.fixture(scope="module")
def postgres():
    with Postgres(durable=True) as server:
        yield server


@pytest.fixture(scope="module")
def redis():
    with Redis() as server:
        yield server
