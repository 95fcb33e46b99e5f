"""`protocol: redis`: one command for each route."""

from redis import exceptions
from redis.asyncio import Connection

from reach_proxy.call import Failure
from reach_proxy.config.fields import Model
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.template import Text
from reach_proxy.protocols import Exchange, Protocol


class RedisRequest(Model):
    command: list[str]
    """The command's name and arguments, which may hold `{placeholders}`."""


class Redis(Protocol):
    Request = RedisRequest
    default_scheme = "redis"
    schemes = ("redis",)
    auth_kinds = frozenset()

    def compile(self, request, route):
        return Command(request.command)


class Command(Exchange):
    def __init__(self, words):
        self._words = [Text(word) for word in words]
        self.names = self.path_names = frozenset(name for word in self._words for name in word.names)

    def build(self, params, call, ticket):
        return [word(params) for word in self._words]

    async def send(self, message, attempt):
        # The library's client would retry; a bare connection does not.
        endpoint = attempt.endpoint
        connection = Connection(host=endpoint.host, port=endpoint.port or 6379, decode_responses=True)
        try:
            with attempt.connecting(exceptions.RedisError):
                await connection.connect()
            await connection.send_command(*message)
            return await connection.read_response()
        except exceptions.ResponseError as refusal:
            return refusal
        except exceptions.RedisError as error:
            raise Failure("upstream_failed", f"{attempt.target} hung up without an answer.") from error
        finally:
            await connection.disconnect(nowait=True)

    def read(self, raw):
        return Answer(verdict="rejected", complaint=str(raw)) if isinstance(raw, Exception) else Answer(raw)

    def show(self, message, endpoint):
        return f"{endpoint.label} {message}"
