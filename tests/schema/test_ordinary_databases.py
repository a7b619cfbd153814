"""Databases that have something beside the usual: extensions, publications, other writers' times."""

from tests.layouts.support import OLD, RECENT, SWEEP, only
from tests.support.stores import Context


def add_virtual_table(site, name):
    """As an application with the extension leaves it in the file."""
    definition = f"CREATE VIRTUAL TABLE {name} USING vec0(embedding float[4])"
    site.store.run(
        "PRAGMA writable_schema = ON",
        f"INSERT INTO sqlite_master VALUES ('table', '{name}', '{name}', 0, '{definition}')",
    )


def findings(site, check, **policy):
    report = site.command("doctor", "--json", **policy).json
    return [each for each in report["findings"] if each["check"] == check]


@only("custom", "sqlite")
def test_a_virtual_table_whose_extension_is_not_loaded_is_no_obstacle(site, tables):
    tables.add_many([Context("idle", OLD), Context("erased", RECENT, owner="u2"), Context("live", RECENT)])
    add_virtual_table(site, "vectors")

    for command in (SWEEP, ["doctor"], ["erase", "--tenant", "acme", "--owner", "u2", "--yes"]):
        done = site.command(*command)
        assert done.status == 0, done

    assert tables.contexts() == {"live"}
    assert "table = " in site.command("doctor", "--table", "chats", section="\n").out
    done = site.command(*SWEEP, children=[{"table": "vectors", "key": "embedding"}])
    assert (done.status, "is a virtual table" in done.err) == (2, True)


@only("custom", "fast")
def test_a_published_table_with_no_primary_key_gets_the_statement_that_mends_it(site, tables):
    tables.add("idle", OLD)
    tables.run("CREATE PUBLICATION inserts FOR ALL TABLES WITH (publish = 'insert')")
    assert findings(site, "tables") == []
    tables.run("CREATE PUBLICATION everything FOR ALL TABLES")

    [finding] = findings(site, "tables")

    assert (finding["level"], finding["sql"]) == (
        "problem",
        ["ALTER TABLE chat_files REPLICA IDENTITY FULL;"],
    )
    assert finding["sql"][0] in site.command(*SWEEP).err
    tables.run(*finding["sql"])
    assert site.sweep().swept == tables.size


@only("custom", "fast")
def test_so_does_each_partition_of_one(site, tables):
    tables.run(
        "CREATE TABLE votes (chat_id text) PARTITION BY LIST (chat_id)",
        "CREATE TABLE votes_rest PARTITION OF votes DEFAULT",
        "CREATE PUBLICATION by_root FOR TABLE votes WITH (publish_via_partition_root)",
    )
    [finding] = findings(site, "tables", children=[{"table": "votes", "key": "chat_id"}])
    assert finding["sql"] == ["ALTER TABLE votes_rest REPLICA IDENTITY FULL;"]


@only("custom", "sqlite")
def test_times_as_go_writes_them_are_read(site, tables):
    # The cutoff is 12:00 in UTC on that day.
    times = {
        "idle": "2025-05-02 11:59:59.6 +0000 UTC",
        "idle in the east": "2025-05-02 13:59:59.123456789 +0200 CEST m=+0.001",
        "live in the west": "2025-05-02 05:00:01 -0700 PDT",
    }
    tables.add_many(Context(id, OLD) for id in times)
    tables.run(*(f"UPDATE chats SET updated_at = '{at}' WHERE id = '{id}'" for id, at in times.items()))

    assert (site.sweep().swept.contexts, tables.contexts()) == (2, {"live in the west"})


@only("adk", "sqlite")
def test_adk_for_typescript_writes_milliseconds(site, tables):
    for id, at in {"idle": OLD, "live": RECENT}.items():
        tables.add(id, OLD)
        ms = int(at.timestamp() * 1000)
        tables.run(
            f"UPDATE sessions SET create_time = {ms}, update_time = {ms} WHERE id = '{id}'",
            f"UPDATE events SET timestamp = {ms} WHERE session_id = '{id}'",
        )

    assert (site.sweep().swept, tables.contexts()) == (tables.size, {"live"})


@only("a2a-rs", "fast", "sqlite")
def test_a2a_rs_before_it_had_state(site, tables):
    tables.add_many([Context("idle", OLD), Context("live", RECENT)])
    tables.run("DROP TABLE context_state")

    assert "a2a-rs" in site.deployment.command("doctor", "--json").json["found"]
    assert site.sweep().swept.contexts == 1
    assert tables.query("SELECT id FROM contexts") == [("live",)]


@only("custom", "fast")
def test_the_doctor_warns_of_tables_that_supabases_api_can_reach(site, tables):
    assert findings(site, "exposed") == []
    tables.run("CREATE ROLE anon", "GRANT ALL ON ALL TABLES IN SCHEMA public TO anon")
    try:
        [finding] = findings(site, "exposed")
        assert "REVOKE ALL ON ebbtide_holds FROM PUBLIC, anon;" in finding["sql"]
        tables.run(*finding["sql"])
        assert findings(site, "exposed") == []
    finally:
        tables.run("DROP OWNED BY anon", "DROP ROLE anon")
