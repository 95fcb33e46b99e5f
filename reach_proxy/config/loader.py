"""Finds a configuration's files and merges them into one tree."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reach_proxy.config.files import Files
from reach_proxy.config.problems import Mistake, Problems
from reach_proxy.config.reader import References, is_api_description, read_yaml
from reach_proxy.config.tree import Items, Place, Section

_PATTERNS = ("reach", "router", "registry", "routes/*", "adapters/*")


@dataclass
class Source:
    """A configuration as written, not yet checked."""

    tree: dict[str, Any]
    problems: Problems = field(default_factory=Problems)
    files: Files = field(default_factory=Files)
    secrets: set[str] = field(default_factory=set)
    """What came from `${file:...}` and from variables that are named like credentials."""
    path: Path | None = None
    listed: list[Path] = field(default_factory=list)
    of_targets: list[Files] = field(default_factory=list)
    """The documents and certificates that compiling it has read, even if that failed."""

    def changed(self) -> bool:
        """Whether any file that it was made from has changed. This reads them all."""
        is_relisted = self.path is not None and _files_of(self.path) != self.listed
        return is_relisted or any(files.changed() for files in (self.files, *self.of_targets))

    def paths(self) -> set[Path]:
        """The files that it was made from, and any that would join them now."""
        read = {path for files in (self.files, *self.of_targets) for path in list(files.digests)}
        return read.union(_files_of(self.path) if self.path else ())


def load(path: Path) -> Source:
    tree = Section(Place(str(path), 0))
    source = Source(tree, path=path, listed=_files_of(path))
    references = References(source.files)
    source.secrets = references.secrets
    if not source.listed:
        names = ", ".join(f"{pattern}.yaml" for pattern in _PATTERNS)
        source.problems.add(tree.place, f"no configuration here; looked for {names}")
    for file in source.listed:
        try:
            content = source.files.read(file)
        except Mistake as mistake:
            source.problems.add(Place(str(file), 0), str(mistake))
            continue
        if file != path and is_api_description(content):
            continue
        for document in read_yaml(content, file, source.problems, references.fill):
            if isinstance(document, Section):
                _merge(tree, document, source.problems)
            elif document is not None:
                source.problems.add(
                    Place(str(file), 1), "a file is a mapping, with keys such as 'targets' and 'routes'"
                )
    return source


def _files_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = (sorted([*path.glob(f"{pattern}.yaml"), *path.glob(f"{pattern}.yml")]) for pattern in _PATTERNS)
    return [file for files in found for file in files if not file.name.startswith(".")]


def _merge(into: Section, addition: Section, problems: Problems, named: bool = False) -> None:
    """Lists join and mappings merge, but a setting, target or agent is defined in one place."""
    for key, value in addition.items():
        present, place = into.get(key), addition.places[key]
        if present is None:
            into[key], into.places[key] = value, place
        elif isinstance(present, Items) and isinstance(value, Items):
            present.places.update({len(present) + number: value.places[number] for number in range(len(value))})
            present.extend(value)
        elif isinstance(present, Section) and isinstance(value, Section) and not named:
            _merge(present, value, problems, named=key in ("targets", "agents"))
        elif value is not None:
            problems.add(place, f"{key!r} is repeated; it first appears at {into.places[key]}")
