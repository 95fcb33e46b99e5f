import resource

from tests.limits.documents import GIB

PROCESSOR_SECONDS = 30


def cap(pid, memory=GIB):
    """Time is the processor's, which a busy machine does not stretch."""
    resource.prlimit(pid, resource.RLIMIT_DATA, (memory, memory))
    resource.prlimit(pid, resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))
