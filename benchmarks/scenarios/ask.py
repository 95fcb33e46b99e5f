"""What it costs to rank routes for a sentence, with default settings."""

import random
import statistics
import time
from itertools import accumulate

from benchmarks.harness import measurement, percentile
from reach_proxy.call import Call
from reach_proxy.compile import compile_table
from reach_proxy.config.loader import load
from reach_proxy.routing.language import Language
from reach_proxy.state import open_store
from tests.support.gateways import write_config

GOALS_MS = {150: 1, 1000: 5}
REQUESTS = 500
COMMON = ("the", "my", "of", "a", "to", "is", "what", "for", "please", "can", "you", "in")


class Writer:
    """Made-up sentences whose words are as unevenly frequent as real ones, so that common terms have many routes."""

    def __init__(self):
        self.chance = random.Random(1)
        syllables = [first + second for first in "bcdfglmnprst" for second in ("a", "e", "i", "o", "an", "er")]
        made_up = ("".join(self.chance.choices(syllables, k=self.chance.randint(2, 4))) for _ in range(5000))
        self.words = [*COMMON, *made_up]
        self.weights = list(accumulate(1 / rank for rank in range(1, len(self.words) + 1)))

    def sentence(self, length):
        return " ".join(self.chance.choices(self.words, cum_weights=self.weights, k=length))

    def route(self, number):
        match = {"keywords": [self.words[-1 - number]], "examples": [self.sentence(9) for _ in range(10)]}
        return {"id": f"route_{number}", "description": self.sentence(15), "match": match, "target": "t"}


@measurement("ask")
async def ranking(stage):
    for size, goal in GOALS_MS.items():
        writer = Writer()
        config = {"targets": {"t": {"address": "http://127.0.0.1:9"}}, "routes": list(map(writer.route, range(size)))}
        table = compile_table(load(write_config(stage.folder(), config)), {"state_dir": stage.folder()})
        store, call, began = open_store(table.settings), Call("tools"), time.process_time()
        language = Language(table.routes, table.settings, store)
        built, costs = time.process_time() - began, []
        await table.agents.identify(call, store)
        for text in [writer.sentence(15) for _ in range(REQUESTS)]:
            before = time.process_time()
            assert await language.rank(call, text, 8)
            costs.append((time.process_time() - before) * 1e3)
        await store.close()
        median, slow = statistics.median(costs), percentile(costs, 0.99)
        verdict = "met" if median <= goal else "MISSED"
        print(
            f"  {size:5} routes: {median:.2f} ms, p99 {slow:.2f} ms, built in {built:.1f} s  goal {goal} ms: {verdict}"
        )
