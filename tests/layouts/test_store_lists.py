from ebbtide_store.layouts.kinds import KINDS
from tests.support import store_lists


def test_the_manual_lists_every_store_from_the_one_source():
    assert sorted(store.kind for store in store_lists.STORES) == sorted(KINDS)
    stale = [str(path) for path, text in store_lists.pages() if path.read_text() != text]
    assert stale == [], "run: python -m tests.support.store_lists"
