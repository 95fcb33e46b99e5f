"""The official conformance suite. Every check passes, except those listed here that need more than tools."""

import asyncio
import json
import subprocess
from base64 import b64encode
from fnmatch import fnmatch

import pytest

from tests.mcp.shop import PIXEL
from tests.support.servers import SERVERS, node_with

NEED_MORE_THAN_TOOLS = [
    "prompts-*",
    "resources-*",
    "completion-complete",
    "sep-2164-resource-not-found",
    "sep-2640-skills-*",
    "tasks-*",
    "logging-set-level",
    "tools-call-with-logging",
    "tools-call-sampling",
    "tools-call-elicitation",
    "elicitation-*",
    "input-required-result-*",
]
CHECKS_THAT_NEED_MORE = [
    "sep-2549-prompts-*",
    "sep-2549-resources-*",
    # These two want a tool that samples from the client's model.
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
]
ALWAYS_RUN = {"tools-list", "tools-call-simple-text", "tools-call-mixed-content", "tools-call-with-progress"}

IMAGE = {"media_type": "image/png", "base64": b64encode(PIXEL).decode()}
NOTE = {"media_type": "text/plain", "base64": b64encode(b"A note.").decode()}
REPLIES = {
    "test_simple_text": "Some text.",
    "test_image_content": IMAGE,
    "test_audio_content": {"media_type": "audio/wav", "base64": b64encode(b"RIFF").decode()},
    "test_embedded_resource": NOTE,
    "test_multiple_content_types": {"picture": IMAGE, "attachments": [NOTE]},
    "test_error_handling": {"message": "No."},
    "test_tool_with_progress": "Done.",
    "test_streaming_elicitation": "Nothing is asked.",
    "test_logging_tool": "Nothing is logged.",
    "test_reconnection": "Done.",
    "test_custom_headers": "Done.",
    "json_schema_2020_12_tool": "Done.",
}
PARAMS = {
    "test_custom_headers": {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}},
    "json_schema_2020_12_tool": {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
        "properties": {"address": {"$ref": "#/$defs/address"}, "contactMethod": {}, "phone": {}, "email": {}},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
}


async def reply(seen):
    name = seen.target[1:].partition("?")[0]
    if name == "test_tool_with_progress":
        await asyncio.sleep(1)
    seen.send(REPLIES[name], 400 if name == "test_error_handling" else 200)


def is_among(name, patterns):
    return any(fnmatch(name, pattern) for pattern in patterns)


@pytest.mark.parametrize("version", ["2026-07-28", "2025-11-25", "2025-06-18"])
async def test_every_check_that_applies_to_a_tools_only_server_passes(gateway, target, tmp_path, monkeypatch, version):
    monkeypatch.setattr("reach_proxy.faces.mcp.server.PROGRESS_SECONDS", 0.05)
    routes = [
        {"id": name, "target": "it", "request": {"method": "GET", "path": f"/{name}"}, "params": PARAMS.get(name)}
        for name in REPLIES
    ]
    proxy = await gateway({"targets": {"it": {"address": (await target(reply)).url}}, "routes": routes})
    package = "@modelcontextprotocol/conformance"
    suite = [node_with(package), SERVERS / "node_modules" / package / "dist/index.js", "server"]
    options = ["--url", f"{proxy.url}/_reach/mcp", "--suite", "all", "--spec-version", version, "-o", tmp_path / "out"]

    await asyncio.to_thread(subprocess.run, [*suite, *options], capture_output=True, timeout=150)

    scenarios = {
        path.parent.name.removeprefix("server-").rsplit("-", 6)[0]: json.loads(path.read_text())
        for path in tmp_path.glob("out/*/checks.json")
    }
    applicable = {name: checks for name, checks in scenarios.items() if not is_among(name, NEED_MORE_THAN_TOOLS)}
    failed = [
        (name, check["id"], check.get("errorMessage"))
        for name, checks in applicable.items()
        for check in checks
        if check["status"] == "FAILURE" and not is_among(check["id"], CHECKS_THAT_NEED_MORE)
    ]
    assert applicable.keys() >= ALWAYS_RUN
    assert failed == []
