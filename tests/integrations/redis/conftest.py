import pytest
import redis

from ...support.cluster import worker_settings


@pytest.fixture
def server(redis_server):
    with redis.Redis.from_url(redis_server.url) as client:
        yield client


@pytest.fixture
def cluster(redis_server):
    """The settings of a worker."""
    return worker_settings(redis_server.url)
