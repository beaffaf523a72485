from typing import Any

import cv2
import numpy as np

from skerry.worker.backends.cpu.flags import Mat
from skerry.worker.graph.ir.elements import sketch
from skerry.worker.graph.kernels import Shapes, kernel
from skerry.worker.graph.ops.video import motion as ops


@kernel(ops.subtract_background)
class SubtractBackground:
    def __init__(
        self,
        *,
        method: str,
        history: int,
        threshold: float | None,
        shadows: bool,
        learning_rate: float | None,
    ) -> None:
        self._model: Any = (
            cv2.createBackgroundSubtractorMOG2(history, threshold or 16, shadows)
            if method == "mog2"
            else cv2.createBackgroundSubtractorKNN(history, threshold or 400, shadows)
        )
        self._rate = -1 if learning_rate is None else learning_rate
        self._frames = 0

    def __call__(self, image: Mat) -> Any:
        self._frames += 1
        cv2.setRNGSeed(self._frames)  # KNN draws from the thread's generator, and a replay too.
        return self._model.apply(image, learningRate=self._rate)


@kernel(ops.kalman_filter)
class KalmanFilter:
    def __init__(self, *, transition: Any, observation: Any, state: Any, **given: Any) -> None:
        states, self._measured = len(transition), len(observation)
        self._controls = len(given["control_matrix"][0]) if given["control_matrix"] else 0
        self._filter = own = cv2.KalmanFilter(states, self._measured, self._controls, cv2.CV_64F)
        own.transitionMatrix = _matrix(transition, states)
        own.measurementMatrix = _matrix(observation, states)
        own.processNoiseCov = _matrix(given["process_noise"], states)
        own.measurementNoiseCov = _matrix(given["measurement_noise"], self._measured)
        own.errorCovPost = _matrix(given["error"], states)
        own.statePost = _column("state", state or [0] * states, states)
        if self._controls:
            own.controlMatrix = _matrix(given["control_matrix"], states)

    def __call__(
        self, measurement: Any, measured: Any = None, control: Any = None, *, shapes: Shapes
    ) -> Any:
        is_wired = len(shapes.inputs) > 1 and shapes.inputs[1] is not None
        if measurement is not None and (measured or not is_wired):
            measurement = _column("measurement", measurement, self._measured)
        else:
            measurement = None
        control = None if control is None else _column("control", control, self._controls)
        state = self._filter.predict(control)
        if measurement is not None:
            state = self._filter.correct(measurement)
        return state.flatten()


def _matrix(given: Any, size: int) -> Any:
    return np.array(given, np.float64) if isinstance(given, tuple) else np.eye(size) * given


def _column(name: str, data: Any, count: int) -> Any:
    """One NaN would stay in the state for good, so it fails its frame instead."""
    column = np.array(data, np.float64).reshape(-1, 1)
    if len(column) != count or not np.isfinite(column).all():
        raise ValueError(f"{name} must be {count} finite numbers, got {sketch(data)}")
    return column
