"""Where an object should be by now, and how large: Kalman filters in continuous time.

Every noise is a share of the box, so nothing depends on the resolution or the frame rate.
"""

import math

Box = tuple[float, float, float, float]  # The centre's x and y, the width and the height.

# Standard deviations. A "size" is the side of a square with the box's area.
_X_NOISE = 0.1  # Of a detected centre, in widths
_Y_NOISE = 0.06  # and in heights.
_WIDTH_NOISE = 0.25  # Of the logarithm of a detected width. Limbs and passers-by change it
_HEIGHT_NOISE = 0.06  # more than a height.
_FIRST_SPEED = 4.0  # Of an object that was seen once, in sizes a second.
_TURNING = 0.22  # Of the change of speed within a second, in sizes a second,
_SWERVING = 0.3  # and as a share of the speed.
_FIRST_GROWTH = 0.2  # Of a side's logarithm in a second,
_GROWING = 0.04  # and of the change of that.
_STARTING = 1.5  # Of the speed with which it may set off, in sizes a second.
_JUMP = 0.2  # Of a centre that is not where it should be, in widths or heights.
# Further ahead than so many seconds, the doubt would cover the image and let any box match.
_HORIZON = 2.0


class _Filter:
    """One number that changes at a steady rate. `push` is the variance that gains in a second."""

    __slots__ = ("_of_both", "_of_rate", "_of_value", "_reach", "rate", "value")

    def __init__(
        self, value: float, noise: float, rate_noise: float, reach: float = math.inf
    ) -> None:
        """The rate is believed for `reach` seconds."""
        self.value, self.rate, self._reach = value, 0.0, reach
        self._of_value, self._of_both, self._of_rate = noise**2, 0.0, rate_noise**2

    def expect(self, seconds: float) -> float:
        return self.value + self.rate * min(seconds, self._reach)

    def doubt(self, seconds: float, push: float) -> float:
        t = min(seconds, _HORIZON)
        return self._of_value + t * (2 * self._of_both + t * (self._of_rate + t * push / 3))

    def correct(self, seconds: float, push: float, value: float, variance: float) -> None:
        t, of_value = min(seconds, _HORIZON), self.doubt(seconds, push)
        of_both = self._of_both + t * (self._of_rate + t * push / 2)
        expected, total = self.expect(seconds), of_value + variance
        surprise = (value - expected) / total
        self.value = expected + of_value * surprise
        self.rate += of_both * surprise * _HORIZON / max(seconds, _HORIZON)
        self._of_value, self._of_both = of_value * variance / total, of_both * variance / total
        self._of_rate += push * t - of_both**2 / total


class Motion:
    """One object's. It changes only when the object is seen, so a gap is one long step."""

    __slots__ = ("_filters", "box", "time")

    def __init__(self, box: Box, time: float) -> None:
        self.box, self.time = box, time  # As it was last seen.
        x, y, width, height = box
        speed = _FIRST_SPEED * math.sqrt(width * height)
        self._filters = (
            _Filter(x, _X_NOISE * width, speed),
            _Filter(y, _Y_NOISE * height, speed),
            _Filter(math.log(width), _WIDTH_NOISE, _FIRST_GROWTH, _HORIZON),
            _Filter(math.log(height), _HEIGHT_NOISE, _FIRST_GROWTH, _HORIZON),
        )

    def expect(self, time: float) -> list[float]:
        """The x, y and logarithms of width and height of its next box, then their variances."""
        seconds = time - self.time
        return [each.expect(seconds) for each in self._filters] + [
            each.doubt(seconds, push) + variance for each, push, variance in self._noises()
        ]

    def expect_turned(self, time: float) -> list[float]:
        """The same, if it has stopped, started or turned since it was last seen."""
        expected, (x, y, width, height) = self.expect(time), self.box
        speed = math.hypot(self._filters[0].rate, self._filters[1].rate)
        way = (speed / 2 + _STARTING * math.sqrt(width * height)) * min(time - self.time, _HORIZON)
        expected[:2] = x, y
        expected[4:6] = [way**2 + (_JUMP * side) ** 2 for side in (width, height)]
        return expected

    def correct(self, box: Box, time: float) -> None:
        measured = box[0], box[1], math.log(box[2]), math.log(box[3])
        for (each, push, variance), value in zip(self._noises(), measured, strict=True):
            each.correct(time - self.time, push, value, variance)
        self.box, self.time = box, time

    def _noises(self) -> list[tuple[_Filter, float, float]]:
        """Each filter, with its push and the variance of a detector's answer."""
        x, y, across, down = self._filters
        width, height = math.exp(across.value), math.exp(down.value)
        push = _TURNING**2 * width * height + _SWERVING**2 * (x.rate**2 + y.rate**2)
        return [
            (x, push, (_X_NOISE * width) ** 2),
            (y, push, (_Y_NOISE * height) ** 2),
            (across, _GROWING**2, _WIDTH_NOISE**2),
            (down, _GROWING**2, _HEIGHT_NOISE**2),
        ]
