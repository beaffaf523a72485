"""Turns words into the tokens of a model's text side."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from skerry._internal.validation import quote
from skerry.errors import ModelError, cause
from skerry.worker.models.family import Axis, Input
from skerry.worker.models.repository import Repository

WORD_COUNT = Axis("word_count", 3, 2)
_START, _END = "<|startoftext|>", "<|endoftext|>"
_CLIP_PIECES = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


def text_input(length: int) -> dict[str, Input]:
    """No mask is needed: CLIP's tokens see only those before them, and SigLIP's see the padding."""
    return {"input_ids": Input((WORD_COUNT, length), "int64", (1, 30))}


def tokens_of(
    repository: Repository,
    words: Sequence[str],
    template: str,
    length: int,
    wanted: Collection[str] = (),
) -> dict[str, Any]:
    """The `input_ids` and `attention_mask` of each word in the template, padded to `length`.

    Only those that are `wanted`, or by default those that the repository's model takes.
    """
    tokenizer = _tokenizer(repository)
    pad = repository.json("tokenizer_config.json").get("pad_token") or _END
    pad = tokenizer.token_to_id(pad["content"] if isinstance(pad, dict) else pad)
    ids = np.full((len(words), length), pad, np.int64)
    mask = np.zeros_like(ids)
    for row, word in enumerate(words):
        found = tokenizer.encode(template.format(word).lower()).ids
        if len(found) > length:
            raise ModelError(
                f"{quote(word)} makes {len(found)} tokens, and {repository.name} reads at most "
                f"{length}. Use fewer words"
            )
        ids[row, : len(found)], mask[row, : len(found)] = found, 1
    every = {"input_ids": ids, "attention_mask": mask}
    wanted = wanted or (repository.inputs if repository.model_file else ("input_ids",))
    return {name: array for name, array in every.items() if name in wanted}


@lru_cache(maxsize=2)
def _tokenizer(repository: Repository) -> Any:
    from tokenizers import Tokenizer

    whole = repository.has("tokenizer.json")
    if not (whole or (repository.has("vocab.json") and repository.has("merges.txt"))):
        raise ModelError(
            f"{repository.name} has no tokenizer.json, so it cannot read words. Save its "
            "tokenizer beside it, with `save_pretrained`"
        )
    names = ["tokenizer.json"] if whole else ["vocab.json", "merges.txt"]
    paths = [str(repository.path(name)) for name in names]
    try:
        tokenizer = Tokenizer.from_file(*paths) if whole else _of_clip(*paths)
    except Exception as error:  # The library has no class of its own.
        raise ModelError(f"cannot read {names[0]} of {repository.name}: {cause(error)}") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _of_clip(vocabulary: str, merges: str) -> Any:
    """Older repositories have only the pieces, and leave the rules to transformers."""
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

    pieces = models.BPE.from_file(vocabulary, merges, end_of_word_suffix="</w>", unk_token=_END)
    tokenizer = Tokenizer(pieces)
    tokenizer.normalizer = normalizers.NFC()
    split = pre_tokenizers.Split(Regex(_CLIP_PIECES), "removed", invert=True)
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, as_bytes])
    ends = [(token, tokenizer.token_to_id(token)) for token in (_START, _END)]
    tokenizer.post_processor = processors.TemplateProcessing(
        single=f"{_START} $A {_END}", special_tokens=ends
    )
    return tokenizer
