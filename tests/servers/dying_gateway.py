"""`reach`, but it kills itself at the moment that `DIE_AT` numbers: before or after a store command or a send."""

import functools
import itertools
import os
import signal

from reach_proxy.cli import main
from reach_proxy.faces.responder import Responder
from reach_proxy.protocols.http.transport import Transport
from reach_proxy.state.sqlite import SqliteStore

moments = itertools.count()


def pass_moment():
    if next(moments) == int(os.environ["DIE_AT"]):
        os.kill(os.getpid(), signal.SIGKILL)


def between_moments(method):
    @functools.wraps(method)
    async def wrapper(*arguments):
        pass_moment()
        result = await method(*arguments)
        pass_moment()
        return result

    return wrapper


SqliteStore.compare_and_set = between_moments(SqliteStore.compare_and_set)
Transport.fetch = between_moments(Transport.fetch)
Responder.send = between_moments(Responder.send)
main()
