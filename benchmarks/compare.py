"""How often a comparison's 95% interval holds the true difference: `python -m benchmarks.compare`."""

from tests.insights.comparisons import CASES, coverage

if __name__ == "__main__":
    for name, draw in CASES.items():
        print(f"| {name} | {coverage(draw, 10_000):.1%} |", flush=True)
