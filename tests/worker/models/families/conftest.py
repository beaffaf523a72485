from tests.support.pretrained import timm, transformers  # noqa: F401
