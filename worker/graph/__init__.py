"""Graphs: how they are built, stored, compiled and run. Nothing here imports a runtime."""
