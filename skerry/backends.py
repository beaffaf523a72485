"""What a plugin needs to add a backend. Provisional: any release may change it."""

from skerry.worker.backends import Context, register_backend
from skerry.worker.backends.inference.feeding import ModelPort
from skerry.worker.backends.inference.runtime import Engine, Runtime
from skerry.worker.graph.backend import Capabilities
from skerry.worker.graph.execution.interpreter import Interpreter

__all__ = [
    "Capabilities",
    "Context",
    "Engine",
    "Interpreter",
    "ModelPort",
    "Runtime",
    "register_backend",
]
