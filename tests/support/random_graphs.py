"""Seeded random graphs. Ops are called by their signatures, so a new op joins in by itself."""

import random

import numpy as np

import skerry
from skerry.worker.graph.ir.catalog import built_in_ops
from skerry.worker.graph.ir.values import Array, Tensor

_LARGEST = 50_000  # Numbers in one result.


def draw_inputs(rng):
    """Each input's placeholder and data, by name."""
    noise = np.random.default_rng(rng.getrandbits(32))
    height, width = rng.randrange(8, 20, 2), rng.randrange(20, 32, 2)

    def pixels(*shape):
        return noise.integers(0, 256, shape, np.uint8)

    def floats(*shape):
        return noise.random(shape, np.float32)

    def corners(x, y, w, h):
        return [(x, y), (x + w, y), (x + w, y + h), (x, y + h)]

    nv12 = skerry.Frame("NV12", [pixels(height, width), pixels(height // 2, width // 2, 2)])
    boxes = [(rng.randrange(6), rng.randrange(4), rng.randint(1, 9), 3) for _ in range(3)]
    inputs = [
        (skerry.Image("color"), pixels(height, width, 3)),
        (skerry.Image("gray"), pixels(height, width)),
        (skerry.Image("depth"), floats(height, width)),
        (skerry.Tensor("tensor"), floats(*rng.choice([(1, 12), (1, 6, 9), (1, 1, 5, 7)]))),
        (skerry.VideoFrame("frame"), nv12),
        (skerry.Scalar("scalar"), (1.0, 2.5, 3.0, 0.0)),
        (skerry.Opaque("size", of="size"), (width, height)),
        (skerry.Opaque("region", of="rect"), boxes[0]),
        (skerry.Array("boxes", of="rect"), boxes),
        (skerry.Array("scores", of="float"), [0.9, 0.25, 0.5]),
        (skerry.Array("classes", of="int"), [1, 0, 1]),
        (skerry.Array("points", of="point"), [(1, 1), (6, 2), (4, 7), (0, 5)]),
        (skerry.Array("polygons", of="polygon"), [corners(*box) for box in boxes]),
        (skerry.Array("words", of="string"), ["cat", "dog", "cat"]),
        (skerry.Tensor("affine"), np.eye(2, 3) + floats(2, 3) / 4),
        (skerry.Tensor("perspective"), np.eye(3) + floats(3, 3) / 100),
        (skerry.Tensor("table"), pixels(256)),
        (skerry.Array("tensors", of="tensor"), [floats(1, 6) for _ in boxes]),
    ]
    return {placeholder.origin: (placeholder, data) for placeholder, data in inputs}


def draw_param(rng, schema, definitions):
    """A small value that the JSON schema admits."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "anyOf" in schema:
        return draw_param(rng, rng.choice(schema["anyOf"]), definitions)
    if "enum" in schema or "const" in schema:
        return rng.choice(schema.get("enum") or [schema["const"]])
    if schema.get("type") == "array":
        length = max(schema.get("minItems", 0), min(rng.randint(1, 3), schema.get("maxItems", 3)))
        items = schema.get("prefixItems") or [schema.get("items", {})] * length
        return [draw_param(rng, item, definitions) for item in items]
    choices = {
        "integer": [-1, 0, 1, 1, 2, 3, 3, 5, 8],
        "number": [-1.5, 0.0, 0.25, 0.5, 1.0, 2.0, 40.0],
        "boolean": [False, True],
        "string": ["cat", "dog"],
    }.get(schema.get("type"), [None])
    low, high = schema.get("minimum", -99), schema.get("maximum", 99)
    fitting = [c for c in choices if not isinstance(c, int | float) or low <= c <= high]
    return rng.choice(fitting or [low])


def draw_params(rng, op):
    schema = _SCHEMAS.get(op) or _SCHEMAS.setdefault(op, op.signature.model.model_json_schema())
    params = {
        name: draw_param(rng, entry, schema.get("$defs", {}))
        for name, entry in schema.get("properties", {}).items()
        if name in schema.get("required", ()) or rng.random() < 0.4
    }
    # One that lies outside the image is refused only once there is an image.
    return params | {n: np.clip(params[n], 0, 1).tolist() for n in params.keys() & {"line", "zone"}}


_SCHEMAS = {}


def described(placeholder, data):
    if isinstance(placeholder, Array) and isinstance(placeholder.item, Tensor):
        return Array(of=placeholder.item.describe(data[0]), length=len(data))
    return placeholder.describe(data)


def _is_small(shape):
    if isinstance(shape, Array):
        return _is_small(shape.item)
    return not (isinstance(shape, Tensor) and shape.exact) or np.prod(shape.shape) <= _LARGEST


def _draw_call(rng, op, pool):
    """Arguments, parameters and the results' shapes, or None if the op refuses the draw."""
    ports = op.signature.ports
    ports = ports + ports[-1:] * (rng.randrange(3) if ports and ports[-1].variadic else 0)
    chosen = []
    for port in ports:
        fitting = [entry for entry in pool if port.admits(entry[1])]
        if rng.random() < 0.1:  # The op then runs on each element.
            fitting += [e for e in pool if isinstance(e[1], Array) and port.admits(e[1].item)]
        if not fitting or (port.optional and rng.random() < 0.5):
            chosen.append((None, None))
        else:
            chosen.append(rng.choice(fitting[-3:] if rng.random() < 0.5 else fitting))
    try:
        params = op.read_params(draw_params(rng, op), [None] * len(ports))
        shapes = op.infer(
            [shape for _, shape in chosen], params, op.count_results(params, len(ports))
        )
    except skerry.GraphError:
        return None
    return ([value for value, _ in chosen], params, shapes) if all(map(_is_small, shapes)) else None


def random_graph(seed, calls=8):
    """A graph with constants and duplicates, and data for its inputs. It runs no network."""
    rng = random.Random(seed)
    inputs = draw_inputs(rng)
    pool = [(value, described(value, data)) for value, data in inputs.values()]
    for value, data in rng.sample(list(inputs.values()), 4):
        for _ in range(rng.randint(1, 2)):
            pool.append((skerry.constant(data, value.bare()), described(value, data)))
    functions = [f for _, f in sorted(built_in_ops().items()) if not f.op.signature.takes_network]
    functions.remove(built_in_ops()["desync"])  # Most uses of its result would be illegal.
    functions = [f for f in functions if not f.op.traits.loop]  # These are legal only in pairs.
    made = []
    while len(made) < calls:
        function = rng.choice(functions)
        call = next(filter(None, (_draw_call(rng, function.op, pool) for _ in range(25))), None)
        if call is None:
            continue
        arguments, params, shapes = call
        for _ in range(2 if rng.random() < 0.2 else 1):
            results = function.op.call(arguments, params)
            pool += zip(results, shapes, strict=True)
            made += results
    outputs = {f"out{index}": value for index, value in enumerate(made)}
    graph = skerry.Graph([value for value, _ in inputs.values()], outputs)
    return graph, {name: data for name, (_, data) in inputs.items()}
