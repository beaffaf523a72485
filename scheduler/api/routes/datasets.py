"""The routes under /v1/datasets."""

from fastapi import APIRouter

from skerry.scheduler.api.access import Authorized
from skerry.scheduler.api.resources import Resources
from skerry.scheduler.schedules.managing import Datasets
from skerry.schema.schedules import Dataset, DatasetSpec


def routes(resources: Resources) -> APIRouter:
    datasets = Datasets(resources.database)
    router = APIRouter(prefix="/datasets", tags=["datasets"])

    @router.post("", status_code=201)
    def add_dataset(spec: DatasetSpec, caller: Authorized, replace: bool = False) -> Dataset:
        """Name a set of inputs. Relative paths start from the service's working folder."""
        return datasets.save(spec, replace=replace, policy=caller.policy)

    @router.get("")
    def list_datasets() -> list[Dataset]:
        """All datasets, by name."""
        return datasets.all()

    @router.get("/{name}")
    def get_dataset(name: str) -> Dataset:
        """A dataset, and the schedules that use it."""
        return datasets.get(name)

    @router.delete("/{name}", status_code=204)
    def remove_dataset(name: str) -> None:
        """Remove a dataset that no schedule uses. Its files stay."""
        datasets.remove(name)

    return router
