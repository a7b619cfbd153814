"""Where the journal is kept when EBBTIDE_JOURNAL_URL is not set: a private file on this machine."""

import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class LocalFile(NamedTuple):
    path: Path
    # Whether it is in a folder that a restart may empty, because the state folder cannot be written.
    temporary: bool


def local_file(address: str) -> LocalFile:
    """The journal of the database at this address: the one that exists, or else where it can be made."""
    readable = re.sub("[^A-Za-z0-9]+", "-", address).strip("-")[-60:]
    digest = hashlib.sha256(address.encode(errors="surrogateescape")).hexdigest()[:16]
    name = f"journal-{readable}-{digest}.db"
    places = [
        *(LocalFile(folder / name, False) for folder in _state_folder()),
        *(LocalFile(folder / name, True) for folder in _temporary_folders()),
    ]
    existing = (each for each in places if os.path.lexists(each.path))
    possible = (each for each in places if _can_write_in(each.path.parent))
    return next(existing, None) or next(possible, places[0])


def create_private(path: Path, *, with_folder: bool) -> None:
    """Makes an empty file that only its owner can read. SQLite gives its side files the same mode."""
    if with_folder:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def _state_folder() -> Iterator[Path]:
    # The XDG specification says to ignore a relative path.
    named = Path(os.environ.get("XDG_STATE_HOME", ""))
    # A container's user may have no home.
    with suppress(RuntimeError):
        yield (named if named.is_absolute() else Path.home() / ".local" / "state") / "ebbtide"


def _temporary_folders() -> Iterator[Path]:
    """Folders to fall back on. A container with a read-only root has at least /dev/shm."""
    bases = ["/dev/shm"]
    with suppress(FileNotFoundError):
        bases.insert(0, tempfile.gettempdir())
    for base in bases:
        folder = Path(base, f"ebbtide-state-{os.getuid()}")
        if _is_absent_or_private(folder):
            yield folder


def _is_absent_or_private(folder: Path) -> bool:
    """Whether the folder is safe to use. Anyone can make it, and a planted journal could order erasures."""
    try:
        found = folder.lstat()
    except OSError:
        return True
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077


def _can_write_in(folder: Path) -> bool:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    # `access` tells root that it may write in /proc and /sys, which have no room for any file.
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK) and os.statvfs(nearest).f_blocks > 0
