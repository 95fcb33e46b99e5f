"""Remembers which files a configuration was made from, so that a change to any of them can be noticed."""

from __future__ import annotations

from hashlib import blake2b
from pathlib import Path

from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import Key

MAX_FILE_BYTES = 64 * 1024 * 1024


class Files:
    def __init__(self) -> None:
        self.digests: dict[Path, bytes | None] = {}

    def read(self, path: Path, *keys: Key) -> bytes:
        """Paths stay unresolved, so that a ConfigMap's swapped symlink shows as a change."""
        self.digests[path] = None
        try:
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except (OSError, ValueError) as error:
            raise Mistake(f"cannot read {path}: {getattr(error, 'strerror', error)}", *keys) from error
        self.digests[path] = blake2b(content).digest()
        if len(content) > MAX_FILE_BYTES:
            raise Mistake(f"{path} is over the limit of {MAX_FILE_BYTES} bytes", *keys)
        return content

    def changed(self) -> bool:
        now = Files()
        for path in self.digests:
            try:
                now.read(path)
            except Mistake:
                continue
        return now.digests != self.digests
