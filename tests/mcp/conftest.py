import asyncio

import pytest

from tests.mcp.shop import config_for, serve_shop


@pytest.fixture
async def shop(target):
    may_answer = asyncio.Event()
    made = await target(lambda seen: serve_shop(seen, may_answer))
    made.may_answer, made.config = may_answer, config_for(made.url)
    return made
