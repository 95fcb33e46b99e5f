"""python -m benchmarks [WORD ...] [--rounds N] [--seconds S] [--list]"""

import argparse
import importlib
import pkgutil
import platform

import psutil
import uvloop

from benchmarks import harness, scenarios

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Runs the gateway beside its peers.")
parser.add_argument("words", nargs="*", help="run only the rows whose name holds one of these")
parser.add_argument("--rounds", type=int, default=5, help="alternating rounds for each contender")
parser.add_argument("--seconds", type=float, default=1.0, help="the length of one round")
parser.add_argument("--list", action="store_true", help="name the rows, and run none")
options = parser.parse_args()

for module in pkgutil.iter_modules(scenarios.__path__):
    importlib.import_module(f"{scenarios.__name__}.{module.name}")

print(f"Python {platform.python_version()} on {platform.machine()}, {psutil.cpu_count()} cores")
for name, run in harness.ROWS.items():
    if not options.words or any(word.lower() in name.lower() for word in options.words):
        print(name if options.list else f"\n{name}", flush=True)
        if not options.list:
            with harness.Stage(options.rounds, options.seconds) as stage:
                uvloop.run(run(stage))
