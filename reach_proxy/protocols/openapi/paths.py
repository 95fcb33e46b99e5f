"""Path templates, which generators often leave in their framework's own syntax."""

from __future__ import annotations

import re
from collections.abc import Set

PLACEHOLDER = re.compile(r"\{([^{}=]+)(?:=[^{}]*)?\}")

_BRACED = re.compile(r"\{((?:[^{}]|\{[^{}]*\})+)\}")
_AFTER_COLON = re.compile(r"(?<=/):(\w+)")
_WILDCARDS = {"*": "[^/]+", "**": "[^/]+(?:/[^/]+)*"}


def plain_template(path: str, declared: Set[str]) -> str:
    """`{id:[0-9]+}`, `{id?}`, `{+id}`, `{*id}` and a declared `:id` become `{id}`; `{?a,b}` and a fragment go."""

    def plain(match: re.Match[str]) -> str:
        written = match[1]
        if written[0] in "?&#":
            return ""
        if written in declared and "?" not in written:
            return match[0]
        name = re.split(r"[:?]", written)[0]
        return f"{{{name if '=' in name else name.strip('+* ')}}}"

    path = _BRACED.sub(plain, path).partition("#")[0]
    return _AFTER_COLON.sub(lambda match: f"{{{match[1]}}}" if match[1] in declared else match[0], path)


def resource_patterns(path: str) -> dict[str, re.Pattern[str]]:
    """A value that fits the pattern in `{name=shelves/*/books/*}` keeps its slashes."""
    return {
        name: re.compile("/".join(_WILDCARDS.get(step) or re.escape(step) for step in pattern.split("/")))
        for name, pattern in re.findall(r"\{([^{}=]+)=([^{}]+)\}", path)
    }
