"""UltraFace, a face detector that shares nothing with the one that `blur` uses."""

import cv2
import numpy as np
import onnxruntime


class UltraFace:
    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 3, 1
        self._session = onnxruntime.InferenceSession(path, options)

    def __call__(self, image, threshold=0.7):
        """Left, top, right and bottom of each face."""
        rgb = cv2.resize(image, (320, 240))[..., ::-1].astype(np.float32)
        feed = {"input": ((rgb - 127) / 128).transpose(2, 0, 1)[None]}
        (scores,), (corners,) = self._session.run(["scores", "boxes"], feed)
        corners = corners * np.tile(image.shape[1::-1], 2)
        boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
        return corners[list(cv2.dnn.NMSBoxes(boxes, scores[:, 1], threshold, 0.3))]

    def still_found(self, source, hidden):
        """The faces of the source, and those of them that it finds in the other image too."""
        before, after = self(source), self(hidden)
        return before, [face for face in before if any(_overlap(face, o) > 0.3 for o in after)]


def _overlap(a, b):
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)
