"""Notices when a configuration's files have changed and stand still again, and when they look half written."""

from __future__ import annotations

import time
from hashlib import blake2b
from pathlib import Path

from reach_proxy.config.loader import Source
from reach_proxy.config.problems import ConfigError

_COARSEST_TIMESTAMP_SECONDS = 2
_EMPTY = blake2b().digest()

_Stamps = dict[Path, tuple[float, int, int, int] | None]


class Watch:
    """Polls rather than subscribes: a ConfigMap's update deletes the file that a subscription would be on."""

    def __init__(self) -> None:
        self._last_seen: _Stamps | None = None
        self._compared: _Stamps | None = None

    def sees_change(self, source: Source) -> bool:
        """Files are read only once their stamps have moved and then stood still from one call to the next."""
        stamps, before = {path: _stamp(path) for path in source.paths()}, self._last_seen
        self._last_seen = stamps
        if stamps != before or stamps == self._compared:
            return False
        # A second write within one tick of the file system's clock would leave the stamps as they are.
        ages = (abs(time.time() - stamp[0]) for stamp in stamps.values() if stamp)
        self._compared = None if any(age < _COARSEST_TIMESTAMP_SECONDS for age in ages) else stamps
        return source.changed()


def _stamp(path: Path) -> tuple[float, int, int, int] | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ctime, status.st_mtime_ns, status.st_size, status.st_ino


def check_whole(source: Source, before: Source) -> None:
    """A file that was cut short is often still valid YAML. These are the signs of it that can be told."""
    problems = [
        f"{path}: the file has become empty, as if half written; if that is meant, delete it or restart"
        for path, digest in source.files.digests.items()
        if digest == _EMPTY and before.files.digests.get(path, _EMPTY) != _EMPTY
    ]
    if _serves(before) and not _serves(source) and source.tree.get("routes") != []:
        problems.append(f"{source.path}: all routes are gone, as if half written; if that is meant, write 'routes: []'")
    if before.tree.get("agents") and not source.tree.get("agents"):
        problems.append(f"{source.path}: all agents are gone, so callers would need no keys; if that is meant, restart")
    if problems:
        raise ConfigError(problems)


def _serves(source: Source) -> bool:
    targets = source.tree.get("targets")
    written = targets.values() if isinstance(targets, dict) else ()
    return bool(source.tree.get("routes")) or any(isinstance(each, dict) and each.get("expose") for each in written)
