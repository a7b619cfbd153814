"""Where an application keeps its files, and which file there a stored path names.

A stored path is the application's data, and may have come from one of its users. So it is only ever text:
it is never expanded, decoded or matched as a pattern, and it can name nothing outside its location.
"""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

from ebbtide_store.errors import EbbtideError

# S3's limit on a key. It also keeps a path within what PostgreSQL can index.
LONGEST_PATH_BYTES = 1024

_FOLDER = re.compile(r"file://(/[^\x00-\x1f]*)")
_BUCKET = re.compile(r"s3://([a-z0-9][a-z0-9._-]{1,254})(/[^\x00-\x1f]*)?")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")


class PathRefused(EbbtideError):
    """A stored path names something that ebbtide must not delete. The message never quotes the path."""


@dataclass(frozen=True)
class Location:
    """A local folder, or a bucket with an optional prefix."""

    scheme: Literal["file", "s3"]
    # Empty for a folder.
    bucket: str
    # The names that lead to it from the top of the file system or the bucket.
    folders: tuple[str, ...]

    @property
    def path(self) -> str:
        return "".join(f"/{name}" for name in self.folders)

    @property
    def url(self) -> str:
        path = self.path.replace("%", "%25") if self.scheme == "file" else self.path
        return f"{self.scheme}://{self.bucket}{path}"

    def name_of(self, stored: str, prefix: str | None) -> str:
        """The file's name relative to this location, or `PathRefused`."""
        if len(stored.encode(errors="replace")) > LONGEST_PATH_BYTES:
            raise PathRefused(f"its path is longer than {LONGEST_PATH_BYTES:,} bytes")
        if re.search(r"[\x00\ud800-\udfff]", stored):
            raise PathRefused("its path is not UTF-8 text")
        start = next((each for each in self._starts(prefix) if stored.startswith(each)), "")
        if not start and (stored.startswith("/") or _URL.match(stored)):
            raise PathRefused(
                f"its path is outside {self.url}. If the application sees that location under another name, "
                "give the name as `prefix` in `files`"
            )
        names = stored.removeprefix(start).split("/")
        if ".." in names:
            raise PathRefused("its path has `..` in it")
        if names[-1] in ("", "."):
            raise PathRefused("its path names a folder")
        plain = [name for name in names if name not in ("", ".")]
        if self.scheme == "s3" and plain != names:
            # In a bucket, a//b is another object than a/b, and the client cannot address it.
            raise PathRefused("its key has an empty part, or `.` for one")
        return "/".join(plain)

    def spellings(self, name: str, prefix: str | None) -> list[str]:
        """The stored paths by which a row may name this file."""
        return [start + name for start in ("", "./", *self._starts(prefix))]

    def name_in(self, other: "Location", name: str) -> str | None:
        """What a file of this location is called in another that overlaps it, if it lies there too."""
        whole = f"{self.path}/{name}"
        same_store = (self.scheme, self.bucket) == (other.scheme, other.bucket)
        return (
            whole.removeprefix(f"{other.path}/")
            if same_store and whole.startswith(f"{other.path}/")
            else None
        )

    def _starts(self, prefix: str | None) -> list[str]:
        """How a path that is not relative may begin, longest first."""
        starts = {f"{self.scheme}://{self.bucket}{self.path}/"}
        starts |= {f"{self.path}/"} if self.scheme == "file" else set()
        starts |= {prefix.removesuffix("/") + "/"} if prefix else set()
        return sorted(starts, key=len, reverse=True)


def parse_location(url: str) -> Location:
    """Reads the `at` of `files`. Its `ValueError` does not quote the URL, which could hold a secret."""
    scheme: Literal["file", "s3"]
    if found := _FOLDER.fullmatch(url):
        scheme, bucket, path = "file", "", unquote(found[1])
    elif found := _BUCKET.fullmatch(url):
        scheme, bucket, path = "s3", found[1], found[2] or ""
    else:
        raise ValueError(
            'write a folder as "file:///srv/uploads", or a bucket as "s3://bucket/prefix". '
            "Keys and the endpoint go in the AWS_* environment variables"
        )
    folders = tuple(name for name in path.split("/") if name)
    if {".", ".."} & {*folders} or "\0" in path or len(path.encode()) > LONGEST_PATH_BYTES:
        raise ValueError(
            f"write the location in full, with no `.` or `..`, in at most {LONGEST_PATH_BYTES:,} bytes"
        )
    if scheme == "file" and not folders:
        raise ValueError("name the folder of the uploads, and not the top of the file system")
    return Location(scheme, bucket, folders)
