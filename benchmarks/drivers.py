"""How often drivers name a planted cause, and stay silent without one: `python -m benchmarks.drivers [RUNS]`."""

import argparse
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from otel_feedback.service.opening import open_core
from otel_feedback.store.opening import open_store
from tests.insights import traffic
from tests.insights.support import drivers_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=int, nargs="?", default=100, help="for each world and number of causes")
    parser.add_argument("--worlds", choices=["TUNING", "HELD_OUT"], default="HELD_OUT")
    parser.add_argument("--misses", action="store_true", help="print each run that went wrong")
    options = parser.parse_args()
    print("| World | Silent without a cause | First driver is the cause | And the only one | Both of two causes |")
    print("|---|---|---|---|---|")
    for world in getattr(traffic, options.worlds):
        right = Counter[str]()
        with tempfile.TemporaryDirectory() as folder, closing(open_store(None, Path(folder))) as store:
            core = open_core(store)
            for seed in range(options.runs):
                for count in range(3):
                    records, causes = traffic.generated(world, seed, count)
                    found = drivers_of(core, f"{seed}-{count}", records)
                    named = [[traffic.names_cause(own.filters, cause, records) for own in found] for cause in causes]
                    is_first = count == 1 and named[0][:1] == [True]
                    outcomes = [{"silent": not found}, {"first": is_first, "only": is_first and len(found) == 1}]
                    outcome = [*outcomes, {"both": all(map(any, named))}][count]
                    right.update(name for name, is_right in outcome.items() if is_right)
                    if options.misses and not all(outcome.values()):
                        print(" ", seed, causes, [own.description for own in found])
        cells = (f"{right[name]} of {options.runs}" for name in ("silent", "first", "only", "both"))
        print(f"| {world.__name__} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
