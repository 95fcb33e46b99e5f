"""`reach schema`"""

from __future__ import annotations

from reach_proxy.cli.common import command_app, pretty
from reach_proxy.compile.schema import configuration_schema

app = command_app()


@app.command()
def schema() -> None:
    """Print the JSON Schema of a configuration file, for editors."""
    print(pretty(configuration_schema()))
