"""What a row of the table in `table.py` means, and how it turns a G-API op into one of ours.

A row lists the C++ op's arguments in order, one word each:

    M S F         a reference to a mat, a scalar or a frame, which becomes an edge
    A.rect O.size a reference to an array or an opaque, and what it holds
    M|F  M+       either of them; one or more
    m             a plain matrix, which becomes a constant edge, or no edge if it is empty
    name:int      a plain value of that kind, which becomes the parameter `name`
    name:border   an integer that stands for one of the names in `ENUMS["border"]`
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from skerry.errors import GraphError
from skerry.worker.graph.gapi.cursor import DEPTHS, Mat
from skerry.worker.graph.gapi.records import SHAPES, OpRecord, Plain, Ref
from skerry.worker.graph.ir.graph import Constant
from skerry.worker.graph.ir.values import Image, Value

_LETTERS = dict(zip("MSAOF", SHAPES, strict=True))


def _numbered(names: str) -> dict[int, str]:
    return dict(enumerate(names.split()))


_BORDERS = _numbered("constant replicate reflect wrap reflect101")
_ISOLATED = 16  # Says not to look outside a view's edge, which we never do.

ENUMS: dict[str, Mapping[int, Any]] = {
    "depth": {-1: None, **dict(enumerate(DEPTHS)), 7: "float16"},
    "border": _BORDERS | {code | _ISOLATED: name for code, name in _BORDERS.items()},
    "interpolation": _numbered("nearest linear cubic area lanczos linear_exact nearest_exact"),
    "sampling": _numbered("nearest linear cubic linear lanczos"),  # Warps take area as linear.
    "mode": _numbered("binary binary_inverse truncate to_zero to_zero_inverse"),
    "method": {8: "otsu", 16: "triangle"},
    "norm": {1: "inf", 2: "l1", 4: "l2", 32: "minmax"},
    "line type": {1: "8-connected", 4: "4-connected", 8: "8-connected", 16: "antialiased"},
    "font": _numbered(
        "simplex plain duplex complex triplex complex_small script_simplex script_complex"
    ),
}


@dataclass
class Draft:
    """A node before it has a name."""

    op: str
    record: OpRecord
    inputs: list[Ref | Constant | None] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    spare_results: int = 0  # How many more results our op has than G-API's.


@dataclass(frozen=True)
class Rule:
    op: str
    arguments: str
    results: str = "M"
    fixed: Mapping[str, Any] = field(default_factory=dict)
    adjust: Callable[[Draft], None] | None = None  # For what the words above cannot say.

    def demands(self, record: OpRecord) -> Iterator[tuple[Ref, frozenset[str]]]:
        """Check the op against this row, and yield what its arrays and opaques must hold."""
        for what, words, given in (
            ("argument", self.arguments, record.arguments),
            ("result", self.results, record.results),
        ):
            for index, word in enumerate(_words(words, len(given), what)):
                forms, found = _forms(word), given[index]
                form = found.shape if isinstance(found, Ref) else f"plain {found.kind}"
                if form not in forms:
                    raise GraphError(f"{what} {index} must be {' or '.join(forms)}, got {form}")
                if isinstance(found, Ref) and forms[form]:
                    yield found, forms[form]

    def draft(self, record: OpRecord) -> Draft:
        draft = Draft(self.op, record, params=dict(self.fixed))
        words = _words(self.arguments, len(record.arguments), "argument")
        for word, argument in zip(words, record.arguments, strict=True):
            name, _, kind = word.partition(":")
            if isinstance(argument, Ref):
                draft.inputs.append(argument)
            elif word == "m":
                draft.inputs.append(constant(argument.value) if argument.value.raw else None)
            else:
                draft.params[name] = (
                    named(kind, argument.value) if kind in ENUMS else argument.value
                )
        if self.adjust:
            self.adjust(draft)
        draft.params = {name: value for name, value in draft.params.items() if value is not None}
        while draft.inputs and draft.inputs[-1] is None:
            draft.inputs.pop()
        return draft


def plugin_draft(record: OpRecord) -> Draft:
    """An op of the user's own keeps its id. A plain argument is named after its position."""
    draft = Draft(record.id, record, params={"tag": record.tag} if record.tag else {})
    for index, argument in enumerate(record.arguments):
        if not isinstance(argument, Plain):
            draft.inputs.append(argument)
        elif argument.kind == "mat":
            draft.inputs.append(constant(argument.value))
        else:
            draft.params[f"arg{index}"] = argument.value
    return draft


def named(enum: str, number: int) -> Any:
    if number not in ENUMS[enum]:
        known = ", ".join(f"{code} ({name})" for code, name in ENUMS[enum].items() if name)
        raise GraphError(f"{enum} {number} is not supported; use {known}")
    return ENUMS[enum][number]


def constant(data: Any, kind: Value | None = None) -> Constant:
    kind = Image() if kind is None else kind
    try:
        data = kind.read(data.array() if isinstance(data, Mat) else data)
    except ValueError as error:
        raise GraphError(f"a constant {error}") from None
    return Constant(kind.describe(data), data)


def _words(text: str, count: int, what: str) -> list[str]:
    words = text.split()
    if words[-1].endswith("+"):
        words[-1:] = [words[-1][:-1]] * max(1, count - len(words) + 1)
    if len(words) != count:
        raise GraphError(f"it must have {len(words)} {what}s, got {count}")
    return words


@cache
def _forms(word: str) -> dict[str, frozenset[str]]:
    """Each form that a word allows, with the elements that it may hold if that matters."""
    if word == "m" or ":" in word:
        kind = word.partition(":")[2] or "mat"
        return {f"plain {'int' if kind in ENUMS else kind}": frozenset()}
    forms: dict[str, frozenset[str]] = {}
    for letter, _, element in (choice.partition(".") for choice in word.split("|")):
        shape = _LETTERS[letter]
        forms[shape] = forms.get(shape, frozenset()).union(element.split())
    return forms
