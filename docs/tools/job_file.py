"""The keys of a job file, from the model that validates it."""

from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from docs.tools.markup import prose, table
from skerry.schema.job import JobSpec
from skerry.schema.media_options import MediaOptions


def default_of(field):
    if field.is_required():
        return "Required"
    if field.default in (None, (), {}):
        return ""
    return f"`{str(field.default).lower()}`"


def meaning(field):
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    listed = f"One of {', '.join(f'`{choice}`' for choice in choices)}. " if choices else ""
    return listed + prose(field.description)


def rows(fields, prefix=""):
    for name, field in fields:
        if isinstance(field.default, BaseModel):
            yield from rows(type(field.default).model_fields.items(), f"{name}.")
        else:
            yield f"`{prefix}{name}`", default_of(field), meaning(field)


def keys():
    media_last = sorted(
        JobSpec.model_fields.items(), key=lambda f: f[0] in MediaOptions.model_fields
    )
    return table(["Key", "Default", "Meaning"], rows(media_last))
