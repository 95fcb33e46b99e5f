"""python -m fuzz [SECONDS] [NAME ...]: runs atheris on each parser, then schemathesis on the tools face."""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

_WORDS = "null true [] {} '' 1e999 -0 NaN $ref ${A} <<: &a *a ../ %2e %00 xsi:nil xsi:type href id unbounded"


def run_atheris(name, seconds):
    import atheris

    with atheris.instrument_imports(include=["reach_proxy"]):
        from fuzz.parsers import PARSERS
    function, seeds = PARSERS[name]
    with tempfile.TemporaryDirectory() as folder:
        (corpus := Path(folder, "corpus")).mkdir()
        for number, seed in enumerate(seeds):
            (corpus / str(number)).write_bytes(seed)
        (words := Path(folder, "words")).write_text("".join(f'"{word}"\n' for word in _WORDS.split()))
        options = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=2000", f"-dict={words}", "-verbosity=0"]
        atheris.Setup(
            [name, str(corpus), *options, "-print_final_stats=1", f"-artifact_prefix=crash-{name}-"], function
        )
        atheris.Fuzz()


async def run_schemathesis():
    # Imported here, because atheris instruments only what it sees being imported.
    from tests.support.gateways import ROOT, GatewayProcess
    from tests.support.targets import Target

    target = await Target().start()
    with tempfile.TemporaryDirectory() as name:
        folder, environment = Path(name), {"FUZZ_TARGET": target.url, "FUZZ_TCP": "127.0.0.1:9"}
        gateway = await GatewayProcess.start(folder, folder, "--config", ROOT / "fuzz/reach.yaml", env=environment)
        command = [Path(sys.prefix, "schemathesis/bin/schemathesis"), "run", f"{gateway.url}/_reach/openapi.json"]
        checks = ["--checks", "content_type_conformance,response_schema_conformance,status_code_conformance"]
        try:
            ran = await asyncio.to_thread(subprocess.run, [*command, *checks, "--url", gateway.url], cwd=folder)
            faults = [
                line for line in gateway.log.splitlines() if '"code":"internal"' in line or '"level":"error"' in line
            ]
        finally:
            await gateway.stop()
            await target.stop()
    print(*faults[:10], sep="\n")
    return ran.returncode or len(faults)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        run_atheris(*sys.argv[2:])
    from fuzz.parsers import PARSERS

    seconds, *names = sys.argv[1:] or ["60"]
    failed = []
    for each in names or [*PARSERS, "tools"]:
        print(f"== {each}", flush=True)
        one = [sys.executable, "-m", "fuzz", "--one", each, seconds]
        if asyncio.run(run_schemathesis()) if each == "tools" else subprocess.run(one).returncode:
            failed.append(each)
    sys.exit(f"Findings in {', '.join(failed)}" if failed else 0)
