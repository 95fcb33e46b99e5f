"""The manual's examples, and jobs over other protocols than HTTP."""

import re
import sqlite3
from contextlib import closing

from tests.jobs.support import RESULT, SHAPED, SHORT, Reports
from tests.support.gateways import ROOT

POLLING, CALLBACK = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/jobs.md").read_text(), re.DOTALL)


async def test_the_polling_example(gateway, target, monkeypatch):
    monkeypatch.setenv("REPORTS_URL", (await target(reports := Reports())).url)
    reports.status = RESULT
    assert (await (await gateway(POLLING)).tool("monthly_report", {"month": 5})).data == SHAPED


async def test_the_callback_example(gateway, target, monkeypatch):
    monkeypatch.setenv("REPORTS_URL", (await target(reports := Reports())).url)
    reach = await gateway(CALLBACK)
    url = (await reach.tool("monthly_report", {"month": 5}, SHORT)).data["url"]
    await reach.send("POST", reports.starts[0].json["notify"].removeprefix("https://gateway.example.com"), RESULT)
    assert (await reach.get(url)).data == SHAPED


async def test_a_job_in_a_database_table(gateway, tmp_path):
    with closing(sqlite3.connect(tmp_path / "jobs.db", isolation_level=None)) as database:
        database.execute("create table jobs (name text, result text)")
        reach = await gateway(f"""
            targets:
              db: {{dsn: "sqlite:///{tmp_path}/jobs.db"}}
            routes:
              - id: work
                target: db
                request: {{sql: "insert into jobs (name) values (:name)"}}
                poll:
                  request: {{sql: "select result from jobs where name = :name"}}
                  until: "[0].result"
                response: {{data: "[0].result"}}
        """)
        url = (await reach.tool("work", {"name": "a"}, {"X-AR-Timeout-Ms": "2000"})).data["url"]
        database.execute("update jobs set result = 'finished'")
        assert (await reach.get(url)).data == "finished"
        assert database.execute("select count(*) from jobs").fetchall() == [(1,)]
