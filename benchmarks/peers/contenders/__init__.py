"""The peers' programs. Each runs in an environment of its own, where Skerry is not installed."""
