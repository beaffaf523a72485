"""Runs an island on a batch. Only the island's outputs leave the device."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from skerry.errors import GraphError, MediaError, ModelError, OpError, cause
from skerry.worker.backends.torch import TORCH
from skerry.worker.backends.torch.decoders.nvjpeg import JpegDecoder
from skerry.worker.backends.torch.device import Accelerator, lacks_memory
from skerry.worker.backends.torch.models.engine import TorchEngine
from skerry.worker.backends.torch.sampling import MixedSizesError
from skerry.worker.backends.torch.transfer import download, upload
from skerry.worker.backends.torch.values import Each, as_each
from skerry.worker.graph.backend import BatchProgram
from skerry.worker.graph.ir.data import Encoded
from skerry.worker.graph.ir.graph import IR, Island, Node, blaming
from skerry.worker.graph.ir.registry import elements
from skerry.worker.graph.kernels import Shapes, find_kernel

log = logging.getLogger(__name__)

Result = Sequence[Any] | Exception


class IslandProgram(BatchProgram):
    def __init__(self, island: Island, graph: IR, device: Accelerator, jpegs: JpegDecoder) -> None:
        self._island, self._graph, self._device, self._jpegs = island, graph, device, jpegs
        read = {name for node in island.nodes for name in node.sources}
        self._constants = {n: fixed.data for n, fixed in graph.constants.items() if n in read}
        self._makers = {name: node for node in island.nodes for name in node.outputs}
        self._by_size = False

    @property
    def size(self) -> int:
        return self._device.batch

    @property
    def decodes(self) -> bool:
        return True

    def many(self, rows: Sequence[Sequence[Any]]) -> list[Result]:
        if not self._by_size:
            try:
                return self._in_parts(rows)
            except MixedSizesError:  # A network takes each image at its own size.
                self._by_size = True
        groups: defaultdict[Hashable, list[int]] = defaultdict(list)
        for number, row in enumerate(rows):
            groups[tuple(getattr(data, "shape", None) for data in row)].append(number)
        results: dict[int, Result] = {}
        for group in groups.values():
            results.update(zip(group, self._in_parts([rows[n] for n in group]), strict=True))
        return [results[number] for number in range(len(rows))]

    def _in_parts(self, rows: Sequence[Sequence[Any]]) -> list[Result]:
        results: list[Result] = []
        while part := rows[len(results) : len(results) + self.size]:
            try:
                # Meanwhile, another thread's batch is computed.
                self._jpegs.decode([data for row in part for data in row if _is_left(data)])
                decoded = list(map(_with_pixels, part))
                sound = [row for row in decoded if not isinstance(row, Exception)]
                with self._device.computing():
                    done = iter(self._run(sound) if sound else ())
                results += [row if isinstance(row, Exception) else next(done) for row in decoded]
                continue
            except Exception as error:
                self._device.check_alive()
                if not lacks_memory(error):
                    raise
            self._make_room(len(part))  # Out here, the error no longer holds on to the batch.
        return results

    def _make_room(self, count: int) -> None:
        with self._device.computing():
            for node in self._island.nodes:
                if isinstance(engine := getattr(node.network, "engine", None), TorchEngine):
                    engine.free_memory()
            self._device.free_memory()
        if count == 1:
            raise OpError(f"{self._device.name} has too little free memory for it, even alone")
        self._device.batch = min(self.size, count // 2)
        log.warning("%s ran out of memory; batches are now of %d", self._device.name, self.size)

    def _run(self, rows: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
        given = dict(zip(self._island.inputs, zip(*rows, strict=True), strict=True))
        given |= {name: (data,) * len(rows) for name, data in self._constants.items()}
        kinds = self._graph.shapes
        values: dict[str | None, Any] = {None: None}
        values |= {name: upload(kinds[name], items, self._device) for name, items in given.items()}
        for node in self._island.nodes:
            with self._blaming(node):
                results = self._step(node, [values[name] for name in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
        columns = []
        for name in self._island.outputs:
            with self._blaming(self._makers[name]):
                columns.append(download(kinds[name], values[name]))
        return list(zip(*columns, strict=True))

    def _step(self, node: Node, arguments: Sequence[Any]) -> Sequence[Any]:
        kernel = find_kernel(TORCH, node)
        assert kernel is not None, "choose_kernels asked first"
        kinds = self._graph.shapes_of(node.inputs)
        spread = node.rule.spread(kinds)
        arrays = [as_each(a) if flag else None for a, flag in zip(arguments, spread, strict=True)]
        each = next(filter(None, arrays), None)
        if each and not sum(each.counts):
            return [Each(None, each.counts)] * len(node.outputs)
        params = {**node.params, **{k: v for k, v in node.proven.items() if kernel.takes(k)}}
        if kernel.wants_shapes:
            results = elements(
                self._graph.shapes_of(node.outputs), [bool(each)] * len(node.outputs)
            )
            params["shapes"] = Shapes(node.rule.fit(elements(kinds, spread)), results)
        if each:  # What is not an array is repeated for each element.
            owners = each.owners(self._device.name) if not all(spread) else None
            pairs = zip(arrays, arguments, strict=True)
            arguments = [a.elements if a else None if v is None else v[owners] for a, v in pairs]
        returned = kernel.function(*arguments, **params)
        returned = [returned] if len(node.outputs) == 1 else returned
        return [Each(result, each.counts) for result in returned] if each else list(returned)

    @contextmanager
    def _blaming(self, node: Node) -> Iterator[None]:
        try:
            yield
        except MixedSizesError as error:
            raise MixedSizesError(f"{node} failed: {error}") from None
        except (GraphError, ModelError):
            with blaming(node, self._graph):
                raise
        except Exception as error:
            if lacks_memory(error):
                raise
            raise OpError(f"{node} failed: {cause(error)}") from None


def _is_left(data: Any) -> bool:
    return isinstance(data, Encoded) and data.held is None


def _with_pixels(row: Sequence[Any]) -> Result:
    """What the device would not decode, the CPU does, or finds damaged."""
    try:
        return [data.on_host() if _is_left(data) else data for data in row]
    except MediaError as error:
        return error
