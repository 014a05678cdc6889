"""How seldom a rule cries wolf, and how soon it sees a rise: `python -m benchmarks.alerts`."""

from statistics import median

from tests.insights.streams import delay, false_alerts, sittings, strangers

_RUN_VOTES = 50_000
_FIRST_SEED = 1_000_000  # the thresholds were chosen on lower ones
STEADY = [(strangers, 0.12, 100), (strangers, 0.03, 20), (strangers, 0.4, 20), (sittings, 0.12, 10)]
RISES = [(strangers, 20_000, 300), (strangers, 2000, 300), (strangers, 500, 300), (sittings, 20_000, 50)]


def main() -> None:
    for voting, rate, runs in STEADY:
        count = sum(false_alerts(_FIRST_SEED + n, voting, rate, 2000, _RUN_VOTES) for n in range(runs))
        print(
            f"{voting.__name__}, {rate:.0%} negative: {count} false alerts in {runs * _RUN_VOTES:,} votes", flush=True
        )
    for voting, past, runs in RISES:
        votes = median(delay(_FIRST_SEED + n, voting, past) for n in range(runs))
        print(f"{voting.__name__}, after {past:,} votes: from 12% to 24% in a median of {votes:.0f} votes", flush=True)


if __name__ == "__main__":
    main()
