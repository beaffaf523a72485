"""Pairs the job's labels with the truth's classes by name."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from skerry._internal.validation import quote, suggest
from skerry.analysis.evaluation.items import UNLABELLED
from skerry.errors import UsageError


def folded(name: str) -> str:
    """The same for "Traffic light", "traffic_light" and "traffic-light"."""
    return re.sub(
        r"(?<=\w)[\s_-]+(?=\w)", "", unicodedata.normalize("NFKC", name).casefold()
    ).strip()


def listed(names: Iterable[str], most: int = 5) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(quote(name, 200) for name in names[:most]) + more


class Classes:
    """The truth's."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self._exact = names, set(names)
        self._folded: dict[str, list[str]] = {}
        for name in dict.fromkeys(names):
            self._folded.setdefault(folded(name), []).append(name)

    def find(self, label: str) -> str | None:
        """ImageNet's labels list several names for one class, of which the first is the usual."""
        if label in self._exact:
            return label
        fitting = self._folded.get(folded(label)) or self._folded.get(folded(label.split(",")[0]))
        if fitting and fitting[1:]:
            raise UsageError(
                f"the label {quote(label)} is ambiguous: the truth has {listed(fitting)}. "
                f"Choose, as in --rename {quote(f'{label}={fitting[0]}')}"
            )
        return fitting[0] if fitting else None

    def require(self, field: str, name: str) -> str:
        if (found := self.find(name)) is None:
            hint = suggest(name, self.names)
            raise UsageError(f"{field}: the truth has no class {quote(name)}{hint}")
        return found

    def match(
        self, labels: Collection[str], renamed: Mapping[str, str], *, numbered: bool = False
    ) -> dict[str, str]:
        """The class of each label that has one.

        Raises:
            UsageError: There are labels, and none has.
        """
        chosen = {folded(ours): self.require("rename", theirs) for ours, theirs in renamed.items()}
        pairs = {
            label: name
            for label in labels
            if (name := chosen.get(folded(label)) or self.find(label))
        }
        if not pairs and set(labels) == {UNLABELLED} and len(self._exact) == 1:
            return {UNLABELLED: self.names[0]}
        if not pairs and numbered and all(label.isdecimal() for label in labels):
            places = {str(place): name for place, name in enumerate(self.names)}
            pairs = {label: places[label] for label in labels if label in places}
        if labels and not pairs:
            ours = sorted(labels)
            raise UsageError(
                f"none of the labels that were found is a class of the truth. They are "
                f"{listed(ours)}, and it has {listed(self.names)}. Say which is which, as in "
                f"--rename {quote(f'{ours[0]}={self.names[0]}')}"
            )
        return pairs
