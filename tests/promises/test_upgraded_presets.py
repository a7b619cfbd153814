"""A preset that deletes more than it did in an earlier release waits for approval after the upgrade."""

import json
from contextlib import closing

import pytest

from ebbtide_store.db import shared
from ebbtide_store.db.database import Database
from tests.support.stores import PRESETS

from .make_dumps import DUMPS

RECORDED = json.loads((DUMPS / "0.2-presets.json").read_text())
# For each preset that sweeps more, a table that it has gained. What only an erasure takes needs no approval.
GAINED = {"open-webui": "document_chunk", "mastra": "memory_observations"}


@pytest.mark.parametrize(
    ("url", "kind"),
    [("sqlite" if PRESETS[kind].on_sqlite else "pg", kind) for kind in RECORDED],
    indirect=["url"],
)
def test_only_a_preset_that_has_grown_waits(site, kind):
    site.policy("30d")
    site.run("sweep")
    with closing(Database(site.url)) as database, database.write() as connection:
        shared.put(database, connection, "swept_layouts", RECORDED[kind])
    site.add({"idle": 40, "live": 1})

    if kind in GAINED:
        assert GAINED[kind] in site.json("sweep", status=1)["stopped"][kind]
        assert site.left() == {"idle", "live"}
        site.run("approve", "--yes")

    site.run("sweep")
    assert site.left() == {"live"}
