import resource
from contextlib import contextmanager
from pathlib import Path

from tests.limits.documents import GIB

PROCESSOR_SECONDS = 30


def cap(pid, memory=GIB):
    """Time is the processor's, which a busy machine does not stretch."""
    resource.prlimit(pid, resource.RLIMIT_DATA, (memory, memory))
    resource.prlimit(pid, resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))


@contextmanager
def growing_by_at_most(memory):
    """Caps this process. Threads' stacks count, and so do the test's own documents and servers."""
    data_pages = int(Path("/proc/self/statm").read_text().split()[5])
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (data_pages * resource.getpagesize() + memory, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
