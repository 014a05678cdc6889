import numpy as np
import pytest

from otel_feedback.service.themes.config import ThemesConfig
from otel_feedback.service.themes.embedding import Model, unit
from otel_feedback.service.themes.grouping import NO_CLUSTER, find_clusters
from tests.themes.comments import SUBJECTS, UNRELATED
from tests.themes.support import default_model

pytestmark = pytest.mark.slow


class NarrowModel(Model):
    """Like the E5 models, it gives any two texts a high cosine."""

    def _embed(self, text):
        own = unit(super()._embed(text))
        return own + 2 * unit(np.ones_like(own))


def groups(model, texts):
    clusters = find_clusters(model.embed(texts), np.ones(len(texts), int), np.array([len(text) for text in texts]))
    return [set(np.array(texts)[clusters == number].tolist()) for number in set(clusters) - {NO_CLUSTER}]


def test_themes_do_not_depend_on_how_alike_a_model_finds_all_texts():
    subjects = [SUBJECTS[name] for name in ("links", "refund", "login")]
    texts = [text for own in subjects for text in own] + UNRELATED[:10]
    found = groups(NarrowModel(ThemesConfig().model), texts)
    assert sorted(map(sorted, found)) == sorted(map(sorted, subjects))


def test_single_words_among_sentences_group_by_meaning_and_not_for_being_single():
    praise, blame = {"great", "good", "excellent", "perfect", "nice", "awesome"}, {"bad", "terrible", "awful"}
    errors = {"wrong", "incorrect", "inaccurate", "false"}
    sentences = SUBJECTS["slow"] + SUBJECTS["thanks"] + SUBJECTS["links"]
    words = [*sorted(praise | blame | errors), "potato", "useless", "rude", "confusing", "unclear", "ok", "no", "yes"]
    found = [own & {*praise, *blame, *errors, "potato"} for own in groups(default_model(), words + sentences)]
    assert sorted(sorted(own) for own in found if own) == sorted(map(sorted, [praise, blame, errors]))


def test_an_ending_changes_nothing_and_signs_alone_are_not_read():
    plain, *ended = default_model().embed(["Too slow", "Too slow?", "Too slow!!! ..."])
    assert plain.any() and (plain == ended).all()
    assert not default_model().embed(["?", "...", ":-)", "👍"]).any()


def test_english_with_a_prefix_that_is_a_word_elsewhere_is_read():
    assert default_model().embed(["Non-working link", "Cited a non-existent page"]).any(axis=1).all()
