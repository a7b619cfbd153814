"""SQL functions for LangGraph's tables on SQLite. None builds an object that a checkpoint holds."""

import json
from typing import Any

import ormsgpack

from ebbtide_store.db.checkpoints import DELTA_COUNTERS

# The MessagePack extension in which LangGraph wraps a snapshot of one.
_SNAPSHOT_EXTENSION = 7
_SNAPSHOT, _OTHER_OBJECT = object(), object()


def _decode(serializer: bytes, checkpoint: bytes) -> dict[str, Any]:
    decoded: dict[str, Any]
    if serializer == b"msgpack":
        decoded = ormsgpack.unpackb(checkpoint, ext_hook=_stand_in, option=ormsgpack.OPT_NON_STR_KEYS)
    elif serializer == b"json":
        decoded = json.loads(checkpoint)
    else:
        raise ValueError("it is encrypted, or of another serializer")
    if not all(isinstance(decoded[name], dict) for name in ("channel_values", "channel_versions")):
        raise ValueError("it has no channels")
    return dict(decoded)


def _stand_in(extension: int, _: bytes) -> object:
    return _SNAPSHOT if extension == _SNAPSHOT_EXTENSION else _OTHER_OBJECT


def _checkpoint_version(serializer: bytes, checkpoint: bytes) -> str:
    return json.dumps(_decode(serializer, checkpoint)["v"])


def _delta_channels(serializer: bytes, checkpoint: bytes, metadata: bytes) -> str:
    values = _decode(serializer, checkpoint)["channel_values"]
    snapshots = [channel for channel, value in values.items() if value is _SNAPSHOT]
    return json.dumps([*snapshots, *(json.loads(metadata).get(DELTA_COUNTERS) or ())])


def _stored_channels(serializer: bytes, checkpoint: bytes) -> str:
    decoded = _decode(serializer, checkpoint)
    return json.dumps(
        {channel: channel in decoded["channel_values"] for channel in decoded["channel_versions"]}
    )


def _segment(namespace: bytes, separator: str, number: int) -> str:
    """The equivalent of PostgreSQL's `split_part`."""
    labels = namespace.split(separator.encode())
    return labels[number - 1].decode() if number <= len(labels) else ""


FUNCTIONS = (_checkpoint_version, _delta_channels, _stored_channels, _segment)
