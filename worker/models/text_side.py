"""Embeds words with the text side of a model whose image side a job ran."""

from typing import Any

import numpy as np

from skerry.errors import ModelError
from skerry.worker.models import conversion
from skerry.worker.models.families import reading
from skerry.worker.models.families.common.tokens import tokens_of
from skerry.worker.models.family import TEXT, Family
from skerry.worker.models.files import locate

THREADS = 2
_TEXT_ONLY = "onnx/text_model.onnx"
_OUTPUTS = ("text_embeds", "pooler_output")  # As CLIP's and SigLIP's exports call it.


def has_text_side(family: Family) -> bool:
    return family.takes_words and "embed" in family.tasks


class TextSide:
    """The repository's own file for it, or else what is converted from its weights, once."""

    def __init__(self, family: Family, onnxruntime: Any) -> None:
        self._repository = repository = family.repository
        with reading(repository):
            self._wrapper = family.wrappers()[TEXT]
        file = _TEXT_ONLY if repository.has(_TEXT_ONLY) else repository.model_file
        path = locate(repository.address(file)).path if file else conversion.converted(family, TEXT)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = THREADS
        # Threads that spin after a query would take the cores from the product that follows it.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
        outputs = [port.name for port in self._session.get_outputs()]
        self._outputs = [name for name in _OUTPUTS if name in outputs][:1]
        if not (self._outputs and any(p.name == "input_ids" for p in self._session.get_inputs())):
            raise ModelError(
                f"{repository.name} has no text side: {file} does not take input_ids and give "
                f"text_embeds. Put {_TEXT_ONLY} beside it, or search with `like`"
            )

    def __call__(self, words: str) -> Any:
        length = self._wrapper.inputs["input_ids"].shape[1]
        assert isinstance(length, int)
        ports = {port.name: port.shape for port in self._session.get_inputs()}
        with reading(self._repository):
            given = tokens_of(self._repository, [words], "{}", length, ports)
        if shape := ports.get("pixel_values"):  # A file with both sides needs an image too.
            side = self._repository.config.get("vision_config", {}).get("image_size", 224)
            free = zip(shape, (1, 3, side, side), strict=True)
            given["pixel_values"] = np.zeros([n if isinstance(n, int) else m for n, m in free], "f")
        return self._session.run(self._outputs, given)[0]
