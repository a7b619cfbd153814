"""Deletes files from a local folder or an S3 bucket.

Names here are relative, and come from `Location.name_of`. No message quotes a name, because users choose the
names of their uploads.
"""

import os
import re
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from ebbtide_store import EbbtideError
from ebbtide_store.files.locations import Location, PathRefused

if TYPE_CHECKING:
    from obstore.store import ClientConfig

_REQUESTS_AT_ONCE = 16
_REQUEST_TIMEOUT = timedelta(seconds=5)
# After failing for this long, a call gives up on its other files, so that an outage does not hold a worker.
_FAILING_SECONDS = 10


class LocationUnusable(EbbtideError):
    """The folder or bucket is not there, or cannot be used. None of its files counts as deleted."""


@dataclass
class Deletion:
    """What became of the files that were not simply deleted."""

    # Why each of these stays.
    errors: dict[str, str] = field(default_factory=dict)
    missing: set[str] = field(default_factory=set)


class Storage(ABC):
    # Whether a file has shown that deleting it leaves an older version behind.
    keeps_versions = False

    def __init__(self, location: Location) -> None:
        self.location = location

    @abstractmethod
    def check(self) -> None:
        """Raises `LocationUnusable`. A missing location would otherwise look like files that have gone."""

    @abstractmethod
    def has(self, name: str) -> bool:
        """Whether this file is there."""

    @abstractmethod
    def delete(self, names: Collection[str]) -> Deletion:
        """Deletes as many of the files as it can."""


def open_storage(location: Location) -> Storage:
    return Folder(location) if location.scheme == "file" else Bucket(location)


class Folder(Storage):
    """Files in a local folder.

    Each subfolder is opened from the one above it, so that not even a new link can lead outside.
    """

    def check(self) -> None:
        with self._root():
            if not os.access(self.location.path, os.W_OK):
                raise LocationUnusable(
                    f"this user cannot write to {self.location.url}: grant that, or mount it read-write"
                )

    def has(self, name: str) -> bool:
        folder, _, file = name.rpartition("/")
        with suppress(OSError, PathRefused), self._opened(folder) as descriptor:
            return stat.S_ISREG(os.lstat(file.encode(), dir_fd=descriptor).st_mode)
        return False

    def delete(self, names: Collection[str]) -> Deletion:
        outcome = Deletion()
        for folder, group in groupby(sorted(names, key=_folder_of), _folder_of):
            its_files = list(group)
            with _noting(outcome, its_files), self._opened(folder) as descriptor:
                for name in its_files:
                    with _noting(outcome, [name]):
                        _unlink(name.rpartition("/")[2].encode(), descriptor)
                # Otherwise a power cut could bring back a file that is no longer on the queue.
                os.fsync(descriptor)
        return outcome

    @contextmanager
    def _root(self) -> Iterator[int]:
        try:
            descriptor = os.open(self.location.path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise LocationUnusable(
                f"{self.location.url} cannot be opened ({error.strerror}): mount it, or correct the policy"
            ) from None
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    @contextmanager
    def _opened(self, folder: str) -> Iterator[int]:
        with ExitStack() as stack:
            descriptor = stack.enter_context(self._root())
            for name in filter(None, folder.encode().split(b"/")):
                if stat.S_ISLNK(os.lstat(name, dir_fd=descriptor).st_mode):
                    raise PathRefused("its path goes through a link")
                descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
                stack.callback(os.close, descriptor)
            yield descriptor


def _folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def _unlink(name: bytes, folder: int) -> None:
    mode = os.lstat(name, dir_fd=folder).st_mode
    if not stat.S_ISREG(mode):
        # Removing a link would leave the content, and report it gone.
        kind = "a folder" if stat.S_ISDIR(mode) else "a link" if stat.S_ISLNK(mode) else "a special file"
        raise PathRefused(f"its path names {kind}")
    os.unlink(name, dir_fd=folder)


@contextmanager
def _noting(outcome: Deletion, names: Collection[str]) -> Iterator[None]:
    """Records an error against these files."""
    try:
        yield
    except FileNotFoundError:
        outcome.missing.update(names)
    except PathRefused as error:
        outcome.errors |= dict.fromkeys(names, str(error))
    except OSError as error:
        outcome.errors |= dict.fromkeys(names, f"it cannot be deleted ({error.strerror})")


class Bucket(Storage):
    """The endpoint, region and credentials come from the AWS_* environment variables."""

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        try:
            from obstore import exceptions
            from obstore.store import S3Store
        except ImportError:
            raise LocationUnusable(f"{location.url} needs the S3 extra: pip install 'ebbtide[s3]'") from None
        # The client raises Python's own errors too, such as ValueError for a key that it cannot address.
        self._errors = (exceptions.BaseError, OSError, ValueError)
        self._prefix = "".join(f"{name}/" for name in location.folders)
        with self._as_unusable():
            self._store = S3Store(
                location.bucket,
                client_options=_client_options(),
                retry_config={"max_retries": 1, "retry_timeout": _REQUEST_TIMEOUT},
            )

    def check(self) -> None:
        # A request for one key answers "not found" for a missing bucket too. A listing tells them apart.
        with self._as_unusable():
            self._has_keys_under(self._prefix)

    def has(self, name: str) -> bool:
        with self._as_unusable(), suppress(ValueError):
            return self._exists(self._prefix + name)
        return False

    def delete(self, names: Collection[str]) -> Deletion:
        outcome = Deletion()
        deadline = time.monotonic() + _FAILING_SECONDS

        def delete_one(name: str) -> None:
            key = self._prefix + name
            try:
                if outcome.errors and time.monotonic() > deadline:
                    outcome.errors[name] = "it was not tried, because others were failing"
                elif self._exists(key):
                    self._store.delete(key)
                elif self._has_keys_under(key):
                    outcome.errors[name] = "its path names a folder"
                else:
                    outcome.missing.add(name)
            except self._errors as error:
                outcome.errors[name] = f"it cannot be deleted ({_cause(error)})"

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            list(pool.map(delete_one, names))
        return outcome

    def _exists(self, key: str) -> bool:
        try:
            found = self._store.head(key)
        except FileNotFoundError:
            return False
        self.keeps_versions |= found["version"] is not None
        return True

    def _has_keys_under(self, prefix: str) -> bool:
        return bool(next(iter(self._store.list(prefix or None, chunk_size=1)), None))

    @contextmanager
    def _as_unusable(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            raise LocationUnusable(
                f"{self.location.url} cannot be used ({_cause(error)}): check the bucket's name, the AWS_* "
                "variables, and the rights to list, read and delete"
            ) from None


def _client_options() -> "ClientConfig":
    """Given any option, the client stops reading the others from the environment, so that is done here."""
    endpoints = (os.environ.get(f"AWS_{name}") for name in ("ENDPOINT_URL_S3", "ENDPOINT_URL", "ENDPOINT"))
    is_plain = next(filter(None, endpoints), "").lower().startswith("http://")
    options: ClientConfig = {"timeout": _REQUEST_TIMEOUT, "allow_http": is_plain}
    if bundle := os.environ.get("AWS_CA_BUNDLE"):
        options["root_certificate"] = Path(bundle).read_bytes()
    return options


def _cause(error: Exception) -> str:
    """The client's own message quotes the key, so only S3's code for the error is taken from it."""
    if code := re.search(r"<Code>(\w{1,50})</Code>", str(error)):
        return code[1]
    return "no answer" if "error sending request" in str(error).lower() else type(error).__name__
