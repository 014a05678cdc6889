"""The `themes:` section."""

from typing import Annotated

import msgspec


class ThemesConfig(msgspec.Struct, forbid_unknown_fields=True):
    model: Annotated[str, msgspec.Meta(min_length=1)] = "Xenova/all-MiniLM-L6-v2"  # on the model hub, or a folder
