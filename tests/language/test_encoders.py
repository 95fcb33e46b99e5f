"""Ranking with an encoder: a real English one, and scripted endpoints."""

import asyncio
from zlib import crc32

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

from reach_proxy.call import Call
from reach_proxy.config.language import EncoderSettings
from reach_proxy.routing.language.encoders import OnnxEncoder
from reach_proxy.routing.language.model_server import NoAnswer
from tests.support.gateways import eventually, reach, write_config
from tests.support.servers import missing

ENGLISH = "Xenova/all-MiniLM-L6-v2"
ROUTES = [
    {"id": "vet", "description": "Ask a veterinarian about an ill pet"},
    {"id": "tyres", "description": "Replace a punctured tyre", "match": {"examples": ["轮胎扎了"]}},
]


@pytest.mark.parametrize("source", ["hub", "folder"])
async def test_an_english_encoder_finds_a_paraphrase_and_leaves_chinese_alone(asking, source, tmp_path):
    for name in ("tokenizer.json", "onnx/model.onnx"):
        try:
            (tmp_path / name.removeprefix("onnx/")).symlink_to(hf_hub_download(ENGLISH, name))
        except LocalEntryNotFoundError:
            missing(f"{ENGLISH}, from a model hub that does not answer,")
    where = {"name": ENGLISH} if source == "hub" else {"path": str(tmp_path)}
    plain, proxy = await asking(ROUTES), await asking(ROUTES, encoder=where | {"timeout_ms": 120_000})
    paraphrase = "my puppy is sick, I need the animal doctor"
    assert (await plain.ask(paraphrase)).meta["route"] is None
    assert (await proxy.ask(paraphrase)).meta["route"] == "vet"
    assert (await proxy.ask("what is the capital of France")).meta["route"] is None
    assert (await proxy.ask("我的轮胎扎了")).meta["score"] == (await plain.ask("我的轮胎扎了")).meta["score"]


async def test_an_onnx_encoder_reads_128_tokens():
    encoder = OnnxEncoder(EncoderSettings(name=ENGLISH))
    try:
        for words, is_read in ((125, True), (126, False)):
            cat, dog = await encoder.encode(["a " * words + animal for animal in ("cat", "dog")])
            assert (cat != dog).any() == is_read, "the model's two marks count too"
    except NoAnswer:
        missing(f"{ENGLISH}, from a model hub that does not answer,")
    finally:
        await encoder.close()


def by_topic(seen):
    """Backwards, because each vector carries its index."""
    topics = (("vet", "小狗"), ("tyre",))
    vectors = [[int(any(word in text for word in topic)) for topic in topics] for text in seen.json["input"]]
    seen.send({"data": [{"index": index, "embedding": each} for index, each in enumerate(vectors)][::-1]})


@pytest.fixture
def with_endpoint(asking, target):
    async def start(script, **route):
        endpoint = await target(script)
        encoder = {"address": endpoint.url, "name": "e", "language": "multilingual", "timeout_ms": 20_000}
        return await asking([each | route for each in ROUTES], encoder=encoder), endpoint

    return start


async def test_an_endpoint_serves_as_the_encoder(with_endpoint):
    proxy, endpoint = await with_endpoint(by_topic)
    assert (await proxy.ask("小狗病了")).meta["route"] == "vet"
    assert {(seen.target, seen.json["model"]) for seen in endpoint.seen} == {("/v1/embeddings", "e")}


async def test_each_job_that_a_description_lists_counts(asking, target):
    def by_first_word(seen):
        firsts = [
            text.lower().replace("grass", "mow").removeprefix("please, ").split()[0] for text in seen.json["input"]
        ]
        vectors = [[int(crc32(word.encode()) % 64 == axis) for axis in range(64)] for word in firsts]
        seen.send({"data": [{"index": index, "embedding": each} for index, each in enumerate(vectors)]})

    endpoint = await target(by_first_word)
    routes = [{"id": "a", "description": "Trim beards"}, {"id": "b", "description": "Trim hedges and mow lawns"}]
    proxy = await asking(routes, encoder={"address": endpoint.url})
    assert (await proxy.search("grass"))[0] == "b"


async def test_only_routes_without_examples_are_posed_as_requests(with_endpoint):
    proxy, endpoint = await with_endpoint(by_topic)
    await proxy.search("tyre")
    texts = {text for seen in endpoint.seen for text in seen.json["input"]}
    assert {"Please, Ask a veterinarian about an ill pet", "Replace a punctured tyre", "tyre"} <= texts


async def test_words_still_rank_when_the_endpoint_fails(with_endpoint):
    proxy, endpoint = await with_endpoint(by_topic)
    await proxy.search("tyre")
    replies = [{"data": []}, {"data": [{"embedding": [1, 2, 3]}]}, {"data": [{"embedding": "x"}]}, b"<html>"]
    for reply in replies:
        endpoint.script = lambda seen, reply=reply: seen.send(reply)
        assert (await proxy.ask("replace my punctured tyre")).meta["route"] == "tyres"
    endpoint.script = lambda seen: seen.hang()
    assert (await proxy.search("punctured", {"X-AR-Timeout-Ms": "200"}))[0] == "tyres"


async def test_words_still_rank_when_it_never_loads(with_endpoint, caplog):
    proxy, _ = await with_endpoint(lambda seen: seen.send({}, 503))
    assert (await proxy.ask("replace my punctured tyre")).meta["route"] == "tyres"
    await eventually(lambda: "could not be loaded: it answered with status 503" in caplog.text)


async def test_a_hanging_encoder_leaves_the_route_its_budget(with_endpoint):
    proxy, _ = await with_endpoint(lambda seen: seen.hang(), budget_ms=3000)
    assert (await proxy.ask("replace my punctured tyre")).status == 200


async def test_a_search_outlives_the_reload_of_an_encoder_that_it_waits_for(with_endpoint):
    proxy, endpoint = await with_endpoint(lambda seen: seen.hang())
    await eventually(lambda: endpoint.seen)
    search = asyncio.create_task(proxy.pipeline.routes_for(await identified(proxy), "punctured"))
    await proxy.service.reload()
    assert [route.id for route in await search] == ["tyres"]


async def identified(proxy):
    await proxy.pipeline.table.agents.identify(call := Call("tools"), proxy.pipeline.store)
    return call


def test_a_folder_with_no_model_is_reported_at_load(tmp_path):
    checked = reach("check", "--config", write_config(tmp_path, "encoder: ./absent"))
    assert f"there is no tokenizer.json in {tmp_path / 'absent'}" in checked.stderr
