"""Themes against labelled messages: their accuracy, and with --comments their memory and a query's time.

    python -m benchmarks.themes banking77-test.csv [--subjects odd] [--comments 100000 [--keep FOLDER]]

The file has a header, then a text and its subject in each row.
"""

import argparse
import csv
import resource
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from random import Random
from statistics import mean, median, stdev

import numpy as np

from otel_feedback.edge.access import DEFAULT_TENANT
from otel_feedback.service.opening import open_core
from otel_feedback.service.themes.config import ThemesConfig
from otel_feedback.service.themes.embedding import Model
from otel_feedback.service.themes.query import in_theme, themes
from otel_feedback.service.themes.running import Worker
from otel_feedback.service.themes.state import Theming
from otel_feedback.store.opening import open_store
from tests.insights.support import store
from tests.support.server import Server
from tests.themes.comments import UNRELATED
from tests.themes.support import votes

SUBJECTS_A_DRAW, LARGEST, SMALLEST = 12, 40, 6


class KnownTexts:
    """The model, with the file's vectors made once. "TEXT #N" gets that of TEXT with noise, to stand for a new text."""

    def __init__(self, name, texts, cache):
        model = Model(name)
        self.model, self.width, self.fingerprint = model, model.width, model.fingerprint
        if cache and cache.exists():
            vectors = np.load(cache)
        else:
            vectors = model.embed(texts)
            if cache:
                np.save(cache, vectors)
        self._vectors = dict(zip(texts, vectors, strict=True))
        self._random = np.random.default_rng(0)

    def embed(self, texts):
        return np.array([self._vector(text) for text in texts], np.int8).reshape(-1, self.width)

    def _vector(self, text):
        if text in self._vectors:
            return self._vectors[text]
        return np.rint(self._vectors[text.rpartition(" #")[0]] * 0.9 + self._random.normal(0, 2.8, self.width))


def draw(by_subject, random):
    """Texts and their subjects, of very unequal numbers, and a tenth of unrelated texts without one."""
    sizes = np.geomspace(LARGEST, SMALLEST, SUBJECTS_A_DRAW).round().astype(int)
    chosen = zip(random.sample(sorted(by_subject), SUBJECTS_A_DRAW), sizes, strict=True)
    rows = [
        (text, name)
        for name, size in chosen
        for text in random.sample(by_subject[name], min(size, len(by_subject[name])))
    ]
    rows += [(text, None) for text in random.sample(UNRELATED, len(rows) // 9)]
    random.shuffle(rows)
    return rows


def accuracy(core, model, by_subject, seeds, parts):
    from sklearn.metrics import adjusted_rand_score

    worker, scores, strays, kept = Worker(core, model), [], [], []
    for number in seeds:
        rows, tenant, found = draw(by_subject, Random(number)), f"draw-{number}-{parts}", []
        records = votes(text for text, _ in rows)
        for part in range(parts):
            store(core, tenant, records[part::parts])
            worker.run()
            earlier, found = found, [theme.id for theme in themes(core, tenant, None).themes]
            kept += [theme in found for theme in earlier]
        theme_of = {key: theme for theme in found for key in in_theme(core, tenant, theme).texts}
        pairs = [(subject, record["feedbackId"]) for (_, subject), record in zip(rows, records, strict=True)]
        labelled = [(subject, theme_of.get(key, key)) for subject, key in pairs if subject]
        scores.append(adjusted_rand_score(*zip(*labelled, strict=True)))
        strays += [key in theme_of for subject, key in pairs if not subject]
    print(f"In {parts} part(s): mean adjusted Rand index {mean(scores):.3f} ± {stdev(scores) / len(seeds) ** 0.5:.3f}")
    print(
        f"  unrelated texts in a theme: {mean(strays):.1%}" + (f"; ids kept a part: {mean(kept):.0%}" if kept else "")
    )


def scale(core, new_model, texts, count):
    random = Random(0)
    for start in range(0, count, 1000):
        store(
            core,
            DEFAULT_TENANT,
            votes(f"{random.choice(texts)} #{start + at}" for at in range(min(1000, count - start))),
        )
    themes(core, DEFAULT_TENANT, None)  # the index catches up
    before_kib = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() // 1024
    worker = Worker(core, new_model())
    worker.run()
    themes(core, DEFAULT_TENANT, None)
    worker.release()
    print(f"Peak memory rose by {(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before_kib) // 1024} MiB")


def time_queries(folder, model):
    server = Server(folder, config={"themes": {"model": model}}).start()
    try:
        api, seconds = server.api(), []
        for _ in range(8):
            began = time.perf_counter()
            found = api.call("POST", "/feedback/themes", {})
            seconds.append(time.perf_counter() - began)
            time.sleep(1)
    finally:
        server.stop()
    print(f"{len(found['themes'])} themes, {found['other']:,} other, {found['pending']} pending")
    print(f"A query through HTTP: median {median(seconds):.2f} s; from the start", *(f"{own:.2f}" for own in seconds))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "--subjects", choices=["all", "even", "odd"], default="all", help="by their sorted places from 0"
    )
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    parser.add_argument("--parts", type=int, default=1, help="in which each draw arrives")
    parser.add_argument("--comments", type=int)
    parser.add_argument("--keep", type=Path, help="a folder for their store; once it is filled, only queries are run")
    parser.add_argument("--model", default=ThemesConfig().model)
    parser.add_argument("--cache", type=Path, help="a .npy file that keeps the vectors of this file and model")
    args = parser.parse_args()
    with args.file.open(newline="", encoding="utf-8-sig") as file:
        rows = [(" ".join(text.split()), subject) for text, subject in list(csv.reader(file))[1:]]
    texts, by_subject = [text for text, _ in rows], defaultdict(list)
    for text, subject in rows:
        by_subject[subject].append(text)
    names = sorted(by_subject)[{"all": slice(None), "even": slice(0, None, 2), "odd": slice(1, None, 2)}[args.subjects]]

    def new_model():
        return KnownTexts(args.model, texts + UNRELATED, args.cache)

    with tempfile.TemporaryDirectory() as temporary:
        folder = (args.comments and args.keep) or Path(temporary)
        if not (folder / "data").exists():
            with closing(open_store(None, folder / "data")) as opened:
                core = open_core(opened, themes=Theming(ThemesConfig(args.model)))
                if args.comments:
                    scale(core, new_model, texts, args.comments)
                else:
                    seeds = range(args.seed, args.seed + args.draws)
                    accuracy(core, new_model(), {name: by_subject[name] for name in names}, seeds, args.parts)
        if args.comments:
            time_queries(folder, args.model)


if __name__ == "__main__":
    main()
