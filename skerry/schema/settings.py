"""Settings from the environment, and the note through which commands find `skerry up`."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from skerry._internal.files import private_folder, replacing
from skerry._internal.validation import explain
from skerry.access.policy import AccessPolicy, host_rule
from skerry.access.urls import BUCKETS, USUAL_NAMES, redacted, scheme_of
from skerry.errors import UnavailableError, UsageError, cause


def _split(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _from_json(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError('must be JSON, such as {"openvino": {"NUM_STREAMS": 2}}') from None


def _real(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))  # noqa: PTH111 - this one never raises


def _export_root(root: str) -> str:
    if (scheme := scheme_of(root)) is None:
        return _real(root)
    if scheme not in BUCKETS or not (prefix := root.partition("://")[2].strip("/")):
        raise ValueError(f"{redacted(root)} is neither a folder nor s3://BUCKET or gs://BUCKET")
    return f"{USUAL_NAMES[scheme]}://{prefix}"


CommaSeparated = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
_Lowered = BeforeValidator(str.lower)
RuntimeOptions = dict[str, dict[str, bool | int | float | str]]  # By backend or provider.


class RunningService(BaseModel):
    """How to reach the `skerry up` that holds a state folder."""

    url: str
    broker_url: str
    flower_url: str | None = None
    on_every_address: bool = False  # Whether it listens on them all, though its URLs name one.


class Settings(BaseSettings):
    """Each field comes from the variable `SKERRY_<FIELD>`."""

    model_config = SettingsConfigDict(env_prefix="SKERRY_", env_ignore_empty=True, frozen=True)

    home: Path = Path("~/.skerry")
    database_url: str | None = Field(default=None, repr=False)
    broker_url: str | None = Field(default=None, repr=False)
    artifacts: str | None = Field(default=None, repr=False)
    model_cache: Path | None = None
    url: str | None = None
    token: str | None = Field(default=None, repr=False)
    media_roots: CommaSeparated = ()
    code_roots: CommaSeparated = ()
    export_roots: CommaSeparated = ()
    allowed_hosts: CommaSeparated = ()
    keep_url_secrets_hours: float = Field(default=24, ge=0, le=876_000)
    webhook_secret: str | None = Field(default=None, repr=False)
    lease_seconds: float = Field(default=15, ge=1)
    memory_limit_mb: int | None = Field(default=None, ge=256)
    min_free_mb: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    cache_mb: float = Field(default=10_240, ge=0, allow_inf_nan=False)
    max_body_mb: float = Field(default=16, gt=0, allow_inf_nan=False)
    max_upload_mb: float = Field(default=4096, gt=0, allow_inf_nan=False)
    flower_url: str | None = None
    flower_password: str | None = Field(default=None, repr=False)
    log_format: Annotated[Literal["text", "json"], _Lowered] = "text"
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _Lowered] = "info"
    heartbeat_file: Path | None = None
    plugins: CommaSeparated = ()
    openvino_extensions: CommaSeparated = ()
    onnxruntime_libraries: CommaSeparated = ()
    runtime_options: Annotated[RuntimeOptions, NoDecode, BeforeValidator(_from_json)] = {}

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("allowed_hosts")
    @classmethod
    def _host_rules(cls, hosts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(host_rule, hosts))

    @field_validator("export_roots")
    @classmethod
    def _folders_or_buckets(cls, roots: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(_export_root, roots))

    @classmethod
    def load(cls) -> "Settings":
        """Parsing takes milliseconds, so it is done again only if the variables have changed."""
        ours = (name for name in os.environ if name.upper().startswith(("SKERRY_", "HOME")))
        variables = tuple((name, os.environ[name]) for name in ours)
        here = None
        with suppress(OSError):  # Relative paths start from it.
            here = Path.cwd()
        try:
            return _parsed(variables, here)
        except ValidationError as error:
            field, _, problem = explain(error).partition(":")
            raise UsageError(f"SKERRY_{field.upper()}:{problem}") from None

    def folder(self, *parts: str) -> Path:
        """A folder in the state folder, which is made on first use and closed to other users."""
        path = self.home.joinpath(*parts)
        try:
            for depth in range(len(parts) + 1):
                private_folder(self.home.joinpath(*parts[:depth]))
        except OSError as error:
            raise UnavailableError(
                f"cannot make the folder {path}: {cause(error)}. Point SKERRY_HOME elsewhere."
            ) from None
        return path

    def secret_in(self, path: Path, make: Callable[[], str]) -> str:
        """The secret in a file of the state folder. Of parts that start at once, one makes it."""
        with FileLock(self.folder() / f"{path.name}.lock"):
            if not path.exists() or not path.read_bytes().strip():
                with replacing(path, mode=0o600) as file:
                    file.write(make().encode())
            return path.read_text(errors="replace").strip()

    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.folder() / 'skerry.db'}"

    def artifact_root(self) -> str:
        if self.artifacts and "://" in self.artifacts:
            return self.artifacts
        return str(Path(self.artifacts or self.home / "artifacts").expanduser().absolute())

    def model_folder(self) -> Path:
        """For downloaded and converted models, which all of a user's state folders share."""
        if self.model_cache:
            return self.model_cache.expanduser().absolute()
        caches = Path(_real(os.environ.get("XDG_CACHE_HOME") or "~/.cache"))
        folder = caches / "skerry" / "models"
        nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110
        # A container's user often has no home to write in.
        return folder if nearest == folder or os.access(nearest, os.W_OK) else self.home / "models"

    def written_folders(self) -> list[Path]:
        """The state folder, and the artifacts' if that is on this machine."""
        artifacts = self.artifact_root().removeprefix("file://")
        return [self.home] if "://" in artifacts else [self.home, Path(artifacts)]

    def policy(self) -> AccessPolicy:
        """What the owner's own tokens may read. With no roots set, that is the working folder."""
        roots = tuple(map(_real, self.media_roots))
        if not roots and (here := _real(".")) != "/":  # Where systemd and containers start.
            roots = (here,)
        return AccessPolicy(
            roots=roots,
            code_roots=tuple(map(_real, self.code_roots)),
            export_roots=self.export_roots,
            hidden=self.state_paths(),
            hosts=self.allowed_hosts,
        )

    def state_paths(self) -> tuple[str, ...]:
        """Where the service keeps its own data on this machine."""
        paths = [str(self.home), self.artifact_root().removeprefix("file://")]
        paths.append(str(self.model_folder()))
        if sqlite := re.match(r"sqlite[^:]*:///(?:file:)?([^?]+)", self.database_url or ""):
            paths += [_real(sqlite[1]) + end for end in ("", "-wal", "-shm", "-journal", "-queue")]
        return tuple(_real(path) for path in paths if "://" not in path)

    def broker(self) -> str:
        if self.broker_url:
            return self.broker_url
        if service := self.running_service():
            return service.broker_url
        raise UnavailableError(
            "no broker is known. Set SKERRY_BROKER_URL (such as redis://127.0.0.1:6379/0), "
            "or start `skerry up`, which brings its own."
        )

    def service_url(self) -> str | None:
        if self.url:
            return self.url
        service = self.running_service()
        return service.url if service else None

    @property
    def token_file(self) -> Path:
        return self.home / "token"

    def flower_address(self) -> str | None:
        if self.flower_url:
            return self.flower_url
        service = self.running_service()
        return service.flower_url if service else None

    @property
    def flower_password_file(self) -> Path:
        return self.home / "flower-password"

    def service_lock(self) -> FileLock:
        """Held for the life of `skerry up`. The system frees it even after SIGKILL."""
        return FileLock(self.folder() / "service.lock")

    def announce(self, service: RunningService | None) -> None:
        path = self.folder() / "service.json"
        if service is None:
            path.unlink(missing_ok=True)
            return
        with replacing(path, mode=0o600) as file:
            file.write(service.model_dump_json().encode())

    def running_service(self) -> RunningService | None:
        try:
            service = RunningService.model_validate_json((self.home / "service.json").read_bytes())
            with self.service_lock().acquire(timeout=0):
                return None  # Nobody holds the lock, so the note outlived its service.
        except Timeout:
            return service
        except (OSError, ValidationError):
            return None


@lru_cache(maxsize=1)
def _parsed(variables: tuple[tuple[str, str], ...], here: Path | None) -> Settings:
    return Settings()
