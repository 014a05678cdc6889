"""The operation that gives themes. Its module loads NumPy, so it is imported when first asked for."""

from otel_feedback.api.operation import Call, Operation
from otel_feedback.model.themes import Themes, ThemesRequest


def _themes(call: Call) -> Themes:
    from otel_feedback.service.themes.query import themes

    return themes(call.core, call.tenant, call.body.filters)


THEME_OPERATIONS = [
    Operation(
        "POST", "/feedback/themes", "read", "People's comments, grouped by meaning", _themes, Themes, ThemesRequest
    ),
]
