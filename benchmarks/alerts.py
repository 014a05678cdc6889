"""How seldom a rule cries wolf, and how soon it sees a rise: `python -m benchmarks.alerts`."""

import argparse
from statistics import median

from tests.insights import streams

_RUN_VOTES = 50_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--votes", type=int, default=5_000_000, help="steady votes for each row")
    parser.add_argument("--rises", type=int, default=500, help="rises for each row")
    parser.add_argument("--seed", type=int, default=1_000_000)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.votes // _RUN_VOTES)
    for voting, rate in (
        (streams.strangers, 0.12),
        (streams.strangers, 0.03),
        (streams.strangers, 0.4),
        (streams.sittings, 0.12),
    ):
        count = sum(streams.false_alerts(seed, voting, rate, 2000, _RUN_VOTES) for seed in seeds)
        print(
            f"{voting.__name__}, {rate:.0%} negative: {count / options.votes * 1e5:.2f} false alerts in 100,000 votes"
        )
    for voting, past in (
        (streams.strangers, 20_000),
        (streams.strangers, 2000),
        (streams.strangers, 500),
        (streams.sittings, 20_000),
    ):
        delays = [streams.delay(options.seed + n, voting, past) for n in range(options.rises)]
        print(f"{voting.__name__}, after {past:,} votes: a rise from 12% to 24% takes a median of {median(delays):.0f}")


if __name__ == "__main__":
    main()
