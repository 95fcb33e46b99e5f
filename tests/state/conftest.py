import signal
from contextlib import ExitStack

import pytest
import redis

from tests.support.servers import free_port, program, running

PASSWORD = "s3cret-of-redis"


class RedisServer(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--requirepass", PASSWORD]
        self.process = self.enter_context(running([program("redis-server"), *options], self.port, cwd=self.folder))
        self.client = self.enter_context(redis.Redis.from_url(self.url))
        return self

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server.start()
