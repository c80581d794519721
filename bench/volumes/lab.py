"""The servers of one benchmark, each started when first needed, and the taking of figures."""

import os
import random
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from unittest import mock

from bench.workspace import Workspace
from tests.servers.minio import Minio, run_minio
from tests.servers.postgres import Postgres, run_postgres
from tests.servers.seaweed import Seaweed, run_seaweed

K = TypeVar("K")
T = TypeVar("T")

BUCKET = "bench"
MIB = 1 << 20
DATABASES = "SQLite", "PostgreSQL"


@dataclass
class Lab:
    workspace: Workspace
    folder: Path
    stack: ExitStack

    @cached_property
    def minio(self) -> Minio:
        minio = self.stack.enter_context(run_minio(self.folder / "minio"))
        minio.client().create_bucket(Bucket=BUCKET)
        os.environ.update(minio.environment())
        return minio

    @cached_property
    def postgres(self) -> Postgres:
        return self.stack.enter_context(run_postgres(self.folder / "postgres"))

    @cached_property
    def seaweed(self) -> Seaweed:
        return self.stack.enter_context(run_seaweed(self.folder / "seaweed"))

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder)

    def new_prefix(self) -> str:
        """An empty place on MinIO."""
        assert self.minio
        return f"s3://{BUCKET}/{self.new_folder().name}"

    def new_catalog(self, database: str) -> str:
        if database == "SQLite":
            return str(self.new_folder() / "catalog.db")
        return self.postgres.new_database()

    def forget_pages(self) -> None:
        """Some servers write around the page cache and some through it. This makes them level."""
        os.sync()
        for path in filter(Path.is_file, self.folder.rglob("*")):
            with suppress(FileNotFoundError), path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.workspace.scale))

    def noise(self, mebibytes: int) -> bytearray:
        generator, content = random.Random(0), bytearray()
        for _ in range(self.scaled(mebibytes)):
            content += generator.randbytes(MIB)
        return content

    def in_turns(self, measures: Mapping[K, Callable[[], T]]) -> dict[K, list[T]]:
        """A slow minute slows them all, and none pays for what another has left unsynced."""
        figures: dict[K, list[T]] = {name: [] for name in measures}
        for _ in range(self.workspace.asked_repeats or 3):
            for name, measure in measures.items():
                os.sync()
                figures[name].append(measure())
        return figures


@contextmanager
def open_lab(workspace: Workspace) -> Iterator[Lab]:
    workspace.folder.mkdir(parents=True, exist_ok=True)
    # The user's settings would lead elsewhere.
    foreign = re.compile("AWS|HEADRACE_|RCLONE_|WEED_|.*_PROXY$", re.IGNORECASE)
    environment = {name: text for name, text in os.environ.items() if not foreign.match(name)}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=workspace.folder)))
        environment |= {
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "HEADRACE_CACHE_DIR": str(folder / "cache"),
        }
        stack.enter_context(mock.patch.dict(os.environ, environment, clear=True))
        yield Lab(workspace, folder, stack)
