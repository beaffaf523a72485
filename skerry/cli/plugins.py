"""`--plugin`, for each command that takes it."""

import os


def use_plugins(plugins: list[str] | None) -> None:
    """Load the plugins now, so that a mistake shows at once, and pass them on to the children."""
    from skerry.schema.settings import Settings
    from skerry.worker.plugins.loading import load_plugins

    named = [*Settings.load().plugins, *(plugins or ())]
    load_plugins(named)
    os.environ["SKERRY_PLUGINS"] = ",".join(dict.fromkeys(named))
