"""What an op states about itself, so that no pass has to know it by name.

Every default claims nothing: an op that states no trait is optimized less, and is never wrong.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

from skerry.schema.detections import Role

F = TypeVar("F", bound=Callable[..., Any])

# Where things lie in an op's results, compared with its inputs. `op` explains each.
Geometry = Literal["keeps", "stretches", "moves", "unknown"]
Size = tuple[int, int]
Bounds = tuple[float, float]  # A value that has them holds no NaN.
_Params = Mapping[str, Any]
Condition = Callable[[_Params], bool]


class Ahead(NamedTuple):
    """How far a stateful op may look ahead, and so for how long it may hold back a frame.

    Attributes:
        frames: How many later frames it may wait for.
        seconds: It may wait until it is given a frame that is later by more than this.
    """

    frames: int = 0
    seconds: float = 0.0


def always(_: _Params) -> bool:
    return True


def never(_: _Params) -> bool:
    return False


@dataclass(frozen=True)
class Traits:
    """A decorator for a built-in op, under `@op`. Functions get the node's parameters first."""

    # Roles. These also serve graphs that are not restored, whose parameters lack the defaults.
    identity: bool = False  # Its result is its input.
    copies: bool = False  # Its image is a resized or cut copy, and is not otherwise altered.
    same_boxes: bool = False  # It gives one box for each that it gets, in their order.
    # Each result holds some elements of the input at the same position. Its last port takes any
    # number of further arrays, or none, and each gives one more result.
    selects: bool = False
    # From this position on, each input gives one array of its kind and role, and these are a list
    # of their own. A result whose role the op declares is as its signature says instead.
    carries: int | None = None
    # The nodes between an op that opens a loop and one that closes it run once for each region.
    # Results of the one are in the region's pixels, and of the other in the image's again.
    loop: Literal["opens", "closes"] | None = None
    names_classes: bool = False  # It turns classes into the names in its parameter `labels`.
    # The role of a result, from the inputs' roles and the result's kind, if that is known.
    role: Callable[[_Params, Sequence[Role | None], Any], Role | None] | None = None

    # From the inputs that a call gives, to those that its node gets.
    completes: Callable[[Sequence[Any]], Sequence[Any]] | None = None

    # Resolution.
    reads: Literal["pixels", "size", "nothing"] = "pixels"  # What it needs of an image.
    scale_free: Condition = never  # It gives the same image at any resolution,
    result_size: Callable[[_Params, Size], Size] | None = None  # of this size, or of the input's.
    resizes: bool = False  # It resizes the image to its parameter `size`, unless that is None.
    cuts: bool = False  # It cuts out regions that are given in pixels.
    # Its second result is a placement. This gives the size and the corner of the source within it.
    place: Callable[[_Params, Size], tuple[Size, Size]] | None = None
    pads: bool = False  # Whether the source may fill only a part of its result.
    maps_back: bool = False  # Its second result tells a decoder where each of its parts came from.
    any_size: Condition = never  # Its rule passes any image that is not empty, and gives none such.

    # Users' functions.
    fixed_results: bool = False  # Its rule accepts all inputs, and says the same of any.
    takes_null: tuple[int, ...] = ()  # The inputs that may be null without skipping it.
    gives_null: tuple[int, ...] = ()  # The results that may be null although it ran.

    # State. `op` sets these, for plugins too.
    stateful: bool = False
    looks_ahead: Callable[[_Params], Ahead] | None = None

    # A network's numbers.
    keeps_numbers: Condition = never  # Its result holds nothing but numbers of its first input.
    axes: Literal["kept", "moved", "cut"] = "kept"  # What it then does to that input's axes.
    # By how much it scales its first input, given the second if that is a constant. None: unknown.
    factor: Callable[[_Params, float | None], float | None] | None = None
    rescales: bool = False  # Boxes that come of its result are in pixels of the graph's choosing.
    activation: bool = False  # A model may end in the function of the op's name.
    decodes: bool = False  # It makes boxes of a placement and a network's outputs.
    in_model_pixels: Condition = never  # Its second input is in the pixels of the network's input.
    # Among how many classes it chooses, from its inputs' descriptions. None if it does not tell.
    class_count: Callable[[_Params, Sequence[Any]], int | None] | None = None
    # Given the tag and the metadata of the model behind its second input, and whether other numbers
    # follow its scores, raises GraphError if they do not suit it. Returns keywords for its kernel.
    check_model: Callable[[_Params, str, Mapping[str, str], bool], dict[str, int]] | None = None

    # Ranges. Neither is asked of a node with a `scale`, an `offset` or a `delta`.
    # Its result's, from those of its first and last inputs, and whether these are one value.
    bounds: Callable[[_Params, Bounds, Bounds, bool], Bounds | None] | None = None
    fits_int16: Condition = never  # Of bytes it makes whole numbers that int16 holds.
    rounds_once: bool = False  # It rounds only its result, whatever the types of its operands.

    def __call__(self, rule: F) -> F:
        vars(rule)["traits"] = self
        return rule


NO_TRAITS = Traits()
