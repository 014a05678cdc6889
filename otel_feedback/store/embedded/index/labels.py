"""The texts behind group keys, in memory only. Each is forgotten when the record that gave it changes or goes."""

from array import array
from collections.abc import Mapping

import numpy as np

from otel_feedback.model.limits import MAX_GROUPS
from otel_feedback.store.base import Dimension
from otel_feedback.store.embedded.index.codes import Codes

_MOST_LABELS, _LONGEST_CHARS = MAX_GROUPS + 10_000, 128


class _Known:
    def __init__(self) -> None:
        self.texts: dict[int, str] = {}
        self.keys, self.slots = array("q"), array("q")  # the record that each was read from


class Labels:
    def __init__(self) -> None:
        self._known: dict[tuple[int, Dimension], _Known] = {}

    def known(self, tenant: int, dimension: Dimension) -> Mapping[int, str]:
        return own.texts if (own := self._known.get((tenant, dimension))) else {}

    def remember(self, tenant: int, dimension: Dimension, texts: Mapping[int, str], slots: Mapping[int, int]) -> None:
        if not (short := {key: text for key, text in texts.items() if len(text) <= _LONGEST_CHARS}):
            return
        if len(short) + sum(len(own.keys) for own in self._known.values()) > _MOST_LABELS:
            self._known.clear()
        own = self._known.setdefault((tenant, dimension), _Known())
        own.texts |= short
        own.keys.extend(short)
        own.slots.extend(map(slots.__getitem__, short))

    def forget(self, tenant: int, slots: Codes) -> None:
        for (owner, _), own in self._known.items():
            if owner == tenant and (gone := np.isin(own.slots, slots)).any():
                keys, witnesses = np.array(own.keys), np.array(own.slots)
                for key in keys[gone].tolist():
                    del own.texts[key]
                own.keys, own.slots = array("q", keys[~gone].tobytes()), array("q", witnesses[~gone].tobytes())
