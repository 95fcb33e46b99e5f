"""The settings of a database and of a statement."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import AliasChoices, BeforeValidator, Field
from yarl import URL

from reach_proxy.config.fields import Count, Model
from reach_proxy.config.targets import TargetSettings

_DIALECTS = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mysql": "mysql",
    "mariadb": "mysql",
    "sqlite": "sqlite",
    "sqlite3": "sqlite",
}
SQLITE_PREFIX = "sqlite:///"


def _dsn(written: Any) -> str:
    """Gives each dialect one scheme, without the `+driver` that SQLAlchemy's URLs have."""
    scheme, _, rest = str(written).strip().partition(":")
    dialect = _DIALECTS.get(scheme.lower().partition("+")[0])
    if dialect is None:
        raise ValueError("should start with postgresql://, mysql:// or sqlite:///")
    if dialect == "sqlite":
        return SQLITE_PREFIX + _database_file(rest, getattr(written, "folder", Path()))
    try:
        url = URL(f"{dialect}:{rest}", encoded=True)
        is_readable = rest.startswith("//") and url.port != 0 and "@" not in url.raw_path + url.raw_fragment
    except ValueError:
        is_readable = False
    if not is_readable:
        raise ValueError(f"should look like {dialect}://NAME:PASSWORD@HOST:PORT/DATABASE, with / ? # percent-encoded")
    return f"{dialect}:{rest}"


def _database_file(rest: str, folder: Path) -> str:
    """`sqlite:///a/b.db` is relative to most tools and absolute to the others, so both places are tried."""
    name, mark, options = rest.removeprefix("//").partition("?")
    if name.lstrip("/") == ":memory:":
        return f":memory:{mark}{options}"
    if not name.strip("/"):
        raise ValueError("should name a file, as in sqlite:///orders.db")
    absolute, relative = Path(unquote(name)), folder / unquote(name.removeprefix("/"))
    path = absolute if absolute.is_absolute() and absolute.exists() and not relative.exists() else relative
    return f"{path.absolute()}{mark}{options}"


class SqlSettings(TargetSettings):
    """A PostgreSQL, MySQL, MariaDB or SQLite database."""

    dsn: Annotated[str, BeforeValidator(_dsn)]
    """`postgresql://NAME:PASSWORD@HOST:PORT/DATABASE`, likewise `mysql://`, or `sqlite:///FILE`."""
    max_rows: Count = 100_000
    """Fetching stops past this many rows, and the call is `too_large`."""
    max_concurrency: Count | None = 10
    """The most connections at once. Further calls queue, inside their budget."""


class SqlRequest(Model):
    """One statement."""

    sql: str = Field(validation_alias=AliasChoices("sql", "statement", "query"))
    """Its text, in which `:name` stands for a param's value."""
    max_rows: Count | None = None
    """Replaces the target's `max_rows`."""
