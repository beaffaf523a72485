from tests.support.pretrained import transformers  # noqa: F401
