"""Loads the module that a target names."""

from __future__ import annotations

import sys
from hashlib import blake2b
from importlib import import_module
from pathlib import Path
from types import ModuleType

from reach_proxy.config.files import Files
from reach_proxy.config.problems import Mistake
from reach_proxy.config.tree import Scalar


def locate_module(name: object) -> object:
    """A file's path becomes relative to the configuration. A dotted name means the file there, if there is one."""
    if isinstance(name, Path):
        return str(name)
    if not isinstance(name, Scalar):
        return name
    if name.endswith(".py"):
        return str(name.folder / Path(name).expanduser())
    if not (name.folder / name.partition(".")[0]).is_dir() and (file := name.folder / f"{name}.py").is_file():
        return str(file)
    _make_importable(name.folder)
    return name


def _make_importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def load_module(name: str, files: Files) -> ModuleType:
    try:
        return _run_file(Path(name).absolute(), files) if name.endswith(".py") else import_module(name)
    except Mistake:
        raise
    except (Exception, SystemExit) as error:
        raise Mistake(f"{name} cannot be imported: {type(error).__name__}: {error}", "module") from error


def _run_file(path: Path, files: Files) -> ModuleType:
    """Runs it afresh, so that a reload sees an edit. Its name is its own, so `json.py` hides nothing."""
    code = compile(files.read(path, "module"), path, "exec", dont_inherit=True)
    module = ModuleType(f"{path.stem}_{blake2b(bytes(path), digest_size=4).hexdigest()}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    _make_importable(path.parent)
    exec(code, vars(module))
    return module
