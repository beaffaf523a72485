"""The public `Job`: a job's record, with the ways to its results."""

import io
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from skerry._internal import notebooks
from skerry.analysis import data_frames
from skerry.client import job_html
from skerry.client.evaluating import Renames
from skerry.client.job_keys import Location
from skerry.client.search import Hits
from skerry.errors import UsageError
from skerry.schema import records
from skerry.schema.evaluations import Comparison, Evaluation
from skerry.schema.search import Like
from skerry.schema.totals import Total
from skerry.worker.graph.builder import Graph

if TYPE_CHECKING:
    import pandas
    import pyarrow

Labels = str | int | Sequence[str | int] | None
Where = Mapping[str, Any] | str | Sequence[str]


class JobStore(Protocol):
    """Where a job's results are: behind a service, or in this machine's database.

    `results`, `totals` and `export` also take the fields of a `ResultFilter`.
    """

    def results(self, job: str, /) -> Iterator[dict[str, Any]]: ...

    def detections(
        self, job: str, /, *, label: Labels, min_score: float | None, where: Where
    ) -> "pandas.DataFrame": ...

    def summary(self, job: str, /) -> records.Summary: ...

    def totals(self, job: str, /, *, per: Any, by: Any, of: Any) -> list[Total]: ...

    def export(
        self,
        job: str,
        path: Location,
        /,
        *,
        format: str | None,
        limit: int | None,
        truth: Location | None,
        rename: Renames,
    ) -> None: ...

    def evaluate(
        self, job: str, /, truth: Location, *, label: Labels, rename: Renames, limit: int | None
    ) -> Evaluation: ...

    def compare(
        self,
        a: str,
        b: str,
        /,
        truth: Location,
        *,
        label: Labels,
        rename: Renames,
        limit: int | None,
    ) -> Comparison: ...

    def search(self, job: str, text: str | None, /, *, like: Like | None) -> Hits: ...

    def duplicates(
        self,
        job: str,
        /,
        *,
        against: records.Job | str | None,
        threshold: float | None,
        output: str | None,
    ) -> list[dict[str, Any]]: ...

    def artifact(self, output: Mapping[str, Any], /) -> bytes: ...

    def graph(self, job: str, /) -> Graph: ...

    def open_page(self, job: str, /) -> None: ...


class Job(records.Job):
    """A job, whether `skerry.run`, `skerry.load_job` or a `Client` gave it.

    Its fields are as they stood then. Its methods read the results that there are now.

    Example:
        >>> job = skerry.run("detect", "photos/")
        >>> job.detections().label.value_counts()
    """

    __slots__ = ("_kept_in",)  # Not a field, so that it is neither compared nor pickled.

    @classmethod
    def _of(cls, record: records.Job, store: JobStore) -> "Job":
        job = cls.model_construct(**dict(record))
        object.__setattr__(job, "_kept_in", store)
        return job

    @property
    def _store(self) -> JobStore:
        store: JobStore | None = getattr(self, "_kept_in", None)
        if store is None:
            raise UsageError(f"this is a copy of a job. Open it with skerry.load_job({self.id!r})")
        return store

    def results(self, **conditions: Any) -> Iterator[dict[str, Any]]:
        """Read the rows that meet every condition.

        Args:
            **conditions: Those of `Client.results`, such as `label` and `min_score`.

        Yields:
            Each row whole, as a dict with the fields of `Result`.

        Raises:
            UsageError: A condition is not valid, or the job has no labels or scores to filter by.
        """
        records.ResultFilter.parse(**conditions)
        yield from self._store.results(self.id, **conditions)

    def to_pandas(self, **conditions: Any) -> "pandas.DataFrame":
        """Read the rows into a table.

        Args:
            **conditions: Those of `results`.

        Returns:
            A row for each item, with a column for each output and each of the inputs' columns, and
            `detections` if the job has any. An embedding is a flat NumPy vector.

        Raises:
            UnavailableError: pandas is not installed.
        """
        outputs = self._store.graph(self.id).outputs
        return data_frames.of_items(self.results(**conditions), outputs, self.roles, self._vector)

    def _vector(self, output: Any) -> Any:
        import numpy as np

        if isinstance(output, Mapping):  # It was too large for its row.
            output = np.load(io.BytesIO(self._store.artifact(output)))
        return np.asarray(output, np.float32).reshape(-1)

    def to_arrow(self, **conditions: Any) -> "pyarrow.Table":
        """Read the rows into an Arrow table.

        Args:
            **conditions: Those of `results`.

        Returns:
            The table that an export to Parquet holds.

        Raises:
            UnavailableError: PyArrow is not installed.
        """
        parquet = data_frames.require("pyarrow.parquet", "to_arrow")
        with tempfile.TemporaryDirectory() as folder:
            self.export(path := Path(folder, "rows.parquet"), **conditions)
            return parquet.read_table(path)

    def detections(
        self, *, label: Labels = None, min_score: float | None = None, where: Where = ()
    ) -> "pandas.DataFrame":
        """Read what was found into a table.

        Args:
            label: Only detections with this label, or any of several.
            min_score: Only those that score this or more.
            where: Only those of items with these columns, such as `{"camera": "north"}`.

        Returns:
            A row for each detection: `source`, `frame`, `time`, `label`, `score`, `x`, `y`, `width`
            and `height`, then `mask` and the like if the job has them, and the inputs' columns.

        Raises:
            UnavailableError: pandas is not installed.
            UsageError: The job has no labels, scores or such column to filter by.
        """
        return self._store.detections(self.id, label=label, min_score=min_score, where=where)

    def summary(self) -> records.Summary:
        """Count what the job has found.

        Returns:
            Its labels, scores and causes of failure.
        """
        return self._store.summary(self.id)

    def totals(
        self,
        *,
        per: str | timedelta | None = None,
        by: str | Sequence[str] = (),
        of: Literal["events", "detections"] | None = None,
        **conditions: Any,
    ) -> list[Total]:
        """Count the events by name, kind and label, or else the detections by label.

        Args:
            per: Split into periods of this length, such as "15m", from the start of each video.
            by: Split by a column or by several, such as "camera", or by "source" or "day".
            of: "events" or "detections". By default the events, if there is a line or a zone.
            **conditions: Those of `results`. `label` and `min_score` choose what is counted.

        Returns:
            A dict for each total that is not 0, with the fields of `Total`.

        Raises:
            UsageError: The job has nothing to count or no such column, or there would be over
                100,000 totals.

        Example:
            >>> pandas.DataFrame(job.totals(per="15m", by="camera"))
        """
        return self._store.totals(self.id, per=per, by=by, of=of, **conditions)

    def evaluate(
        self,
        truth: Location,
        *,
        label: Labels = None,
        rename: Renames = None,
        limit: int | None = 20,
    ) -> Evaluation:
        """Score the job's boxes, masks, classes or tracks, as `skerry eval` does.

        Args:
            truth: A COCO file, a YOLO data.yaml, a MOT gt.txt, or a folder or .zip with one. Or
                one of the job's columns, or "folders" for the folder that each file is in.
            label: Score only this class, or these.
            rename: What the truth calls the job's labels, as in `{"tv": "monitor"}`.
            limit: How many of the worst items to list, or None for all with an error.

        Returns:
            The figures, what did not match, and the worst items.

        Raises:
            ConflictError: The job has not ended.
            UsageError: The truth cannot be read, matches nothing, or is ambiguous.

        Example:
            >>> job.evaluate("instances.json").ap
        """
        return self._store.evaluate(self.id, truth, label=label, rename=rename, limit=limit)

    def compare(
        self,
        other: "Job | str",
        truth: Location,
        *,
        label: Labels = None,
        rename: Renames = None,
        limit: int | None = 20,
    ) -> Comparison:
        """Find whether this job, A, or another is closer to the truth, and where.

        Args:
            other: The new job, B, or its id.
            truth: As for `evaluate`.
            label: As for `evaluate`.
            rename: As for `evaluate`.
            limit: How many changed items to list, or None for all.

        Returns:
            Both evaluations, on the items that both jobs have, and their differences.

        Raises:
            ConflictError: A job has not ended.
            UsageError: As for `evaluate`, or the jobs have no labelled item in common.
        """
        b = other if isinstance(other, str) else other.id
        return self._store.compare(self.id, b, truth, label=label, rename=rename, limit=limit)

    def export(
        self,
        path: Location,
        *,
        format: str | None = None,
        limit: int | None = None,
        truth: Location | None = None,
        rename: Renames = None,
        **conditions: Any,
    ) -> None:
        """Write the rows to a file or a folder, whole or not at all.

        Args:
            path: Where to write.
            format: As `skerry results --format` takes it, where the extension does not tell.
            limit: The most rows to write.
            truth: For "coco", a COCO file whose image and category ids to write.
            rename: What that file calls the job's labels.
            **conditions: Those of `results`.

        Raises:
            UsageError: The format is unknown or does not suit the job, or the path is a file that
                the job reads, a graph, a job file or a database.

        Example:
            >>> job.export("cats.json", format="coco", label="cat")
        """
        self._store.export(
            self.id, path, format=format, limit=limit, truth=truth, rename=rename, **conditions
        )

    def search(
        self,
        text: str | None = None,
        *,
        like: Like | None = None,
        frame: int | None = None,
        limit: int = 20,
        output: str | None = None,
        **conditions: Any,
    ) -> Hits:
        """Find the items that are most like some words, an image or an item.

        Args:
            text: Words, for a job whose model has a text side.
            like: In their place: an image's path or bytes, or a row, a hit or a source of the job.
            frame: Which frame of that source.
            limit: The most hits.
            output: Which output, of a job with several embeddings.
            **conditions: Those of `results`. In a job with no scores, `min_score` is the hits'.

        Returns:
            The hits, best first. Neighbouring frames of a video are one hit.

        Raises:
            NotFoundError: There is no such item.
            UsageError: The job has no embeddings, or the image cannot be read.
            ModelError: Its model has no text side, or has changed since.

        Example:
            >>> [hit["source"] for hit in job.search("a dog on a beach", limit=5)]
        """
        more = {"frame": frame, "limit": limit, "output": output, **conditions}
        return self._store.search(self.id, text, like=like, **more)

    def duplicates(
        self,
        against: records.Job | str | None = None,
        *,
        threshold: float | None = None,
        output: str | None = None,
    ) -> list[dict[str, Any]]:
        """Find equal files, and resized, recompressed, cropped or retouched copies.

        Args:
            against: A job with the same model, or its id. Each group then has items of both.
            threshold: The least cosine of a copy. By default one that suits the model.
            output: Which output, of a job with several embeddings.

        Returns:
            A dict for each group, whose `items` start with the one to keep.

        Raises:
            UsageError: A job has no embeddings, or the two have different models.

        Example:
            >>> [copy["source"] for group in job.duplicates() for copy in group["items"][1:]]
        """
        return self._store.duplicates(self.id, against=against, threshold=threshold, output=output)

    def show(self, limit: int = 12, **conditions: Any) -> None:
        """Look at the images with their results: inline in a notebook, and else on the web page.

        For a job with no service, the page is served until Ctrl-C.

        Args:
            limit: The most images that a notebook shows.
            **conditions: Those of `results`, for a notebook. The page has filters of its own.
        """
        if not notebooks.in_notebook():
            self._store.open_page(self.id)
            return
        with tempfile.TemporaryDirectory() as folder:
            self.export(drawn := Path(folder, "drawn"), format="images", limit=limit, **conditions)
            notebooks.display(job_html.gallery(drawn))

    def __repr__(self) -> str:
        counts = f"{self.counts.ok:,} ok, {self.counts.failed:,} failed"
        return f"<Job {self.id} {self.name!r} {self.state}: {counts}>"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return job_html.card(self, self.summary)


def artifact_name(output: Mapping[str, Any] | str) -> str:
    location = output.get("artifact") if isinstance(output, Mapping) else output
    if not isinstance(location, str):
        raise UsageError('this output is not an artifact, which has the key "artifact"')
    return location.rpartition("/")[2]
