import itertools
from functools import cache

from otel_feedback.service.themes.config import ThemesConfig
from otel_feedback.service.themes.embedding import Model

_ids = itertools.count()


@cache
def default_model():
    return Model(ThemesConfig().model)


def votes(comments, value=-1, **fields):
    return [
        {"feedbackId": f"f{next(_ids)}", "feedbackType": "thumbs", "value": value, "comment": comment, **fields}
        for comment in comments
    ]
