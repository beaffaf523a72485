"""`--help` in the words of a command line. Typer would show Python's types, such as <bool>."""

from typing import Any

from typer.core import TyperGroup


class PlainHelp(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _name_values(self, ctx)
        return super().parse_args(ctx, args)


def _name_values(command: Any, context: Any) -> None:
    for param in command.get_params(context):
        if param.param_type_name == "argument":
            param.display_type_rich = lambda ctx: None
        elif param.is_flag:
            param.metavar = ""
        elif param.metavar is None and "|" not in _shown(param, context):  # Choices speak plainly.
            param.metavar = param.opts[0].lstrip("-").upper().replace("-", "_")
    for each in getattr(command, "commands", {}).values():
        _name_values(each, context)


def _shown(param: Any, context: Any) -> str:
    return " ".join(param.get_help_record(context)[:1])
