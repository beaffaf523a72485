"""Shape inference."""

from skerry.errors import GraphError, SkerryError, cause
from skerry.worker.graph.ir import IR, blaming


def infer_shapes(graph: IR) -> IR:
    """Describe every value, by applying each op's rule to the descriptions of its inputs."""
    shapes = {**graph.inputs, **{name: fixed.kind for name, fixed in graph.constants.items()}}
    for node in graph.nodes:
        inputs = [None if name is None else shapes[name] for name in node.inputs]
        try:
            results = node.rule.infer(inputs, node.params, len(node.outputs))
        except SkerryError:
            with blaming(node, graph):
                raise
        except Exception as error:
            raise GraphError(f"{node}: its shape rule failed: {cause(error)}") from error
        shapes.update(zip(node.outputs, results, strict=True))
    return graph.after("infer_shapes", f"described {len(shapes)} values", shapes=shapes)
