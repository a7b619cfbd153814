import codecs
from datetime import timedelta

import pytest

from ebbtide_schedules.policy.policy_file import MAX_BYTES, PolicyInvalid, load, parse
from tests.support.data import DAY

SAMPLE = """\
[defaults]
keep_contexts = "30d"              # since the last write
keep_user_state = "180d"
sweep_schedule = "0 4 * * *"

[tenants.acme]
keep_contexts = "7d"
timezone = "Europe/Oslo"

[tenants."Café eu"]
keep_contexts = "forever"
"""


def problems(text):
    with pytest.raises(PolicyInvalid) as raised:
        parse(text, "p.toml")
    return str(raised.value)


def test_a_tenant_overrides_only_the_keys_that_it_sets():
    policy = parse(SAMPLE, "p.toml").policy
    assert policy.of("acme").describe() == {
        "keep_contexts": "7d",
        "keep_user_state": "180d",
        "keep_finished_tasks": "forever",
        "sweep_schedule": "0 4 * * * Europe/Oslo",
        "janitor_schedule": "every 5m",
    }
    assert (policy.of("Café eu").keep_contexts, policy.of("Café eu").keep_user_state) == (None, 180 * DAY)
    assert policy.of("unlisted").keep_contexts == policy.of("Acme").keep_contexts == 30 * DAY


def test_with_no_file_everything_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = load(None)
    assert file.name is None
    assert list(file.policy.of("acme").describe().values()) == ["forever"] * 3 + ["0 3 * * * UTC", "every 5m"]
    assert (file.policy.retry.attempts, file.policy.retry.first_delay) == (5, timedelta(seconds=30))
    assert (file.policy.keep_audit, list(file.policy.layouts)) == (90 * DAY, ["native"])


def test_a_file_that_was_named_or_linked_must_exist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PolicyInvalid, match="No such file"):
        load(tmp_path / "ebbtide.toml")
    with pytest.raises(PolicyInvalid, match="Is a directory"):
        load(tmp_path)
    (tmp_path / "ebbtide.toml").symlink_to("unmounted")
    with pytest.raises(PolicyInvalid, match="No such file"):
        load(None)


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_files_as_editors_save_them(tmp_path, start, ending):
    (tmp_path / "p.toml").write_bytes(start + SAMPLE.strip().replace("\n", ending).encode())
    file = load(tmp_path / "p.toml")
    assert file.policy.digest == parse(SAMPLE, None).policy.digest
    assert file.line("Café eu", "keep_contexts").endswith('p.toml:11 (tenants."Café eu".keep_contexts)')
    assert file.line("acme", "keep_user_state").endswith("p.toml:3 (defaults.keep_user_state)")
    assert "forever" in file.line("acme", "keep_finished_tasks")


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (SAMPLE.encode("utf-16"), "save it as UTF-8"),
        (SAMPLE.encode("cp1252"), "save it as UTF-8"),
        (SAMPLE.replace("\n", "\r").encode(), "LF or CRLF"),
        ("[defaults]\nkeep_contexts = “30d”".encode(), "line 2.*LEFT DOUBLE QUOTATION MARK"),
        ('[defaults]\nkeep_contexts\u00a0= "30d"'.encode(), "line 2.*NO-BREAK SPACE"),
        (b"[defaults]\nkeep_contexts = 30d", "line 2.*in quotes"),
        (SAMPLE.encode() + b"[tenants.acme]\n", "line 12.*once"),
        (b"a = " + b"[" * 5000, "too deeply nested"),
        (b"a = " + b"9" * 5000, "too long"),
        (b"#" * (MAX_BYTES + 1), "over 4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, advice):
    (tmp_path / "p.toml").write_bytes(content)
    with pytest.raises(PolicyInvalid, match=advice):
        load(tmp_path / "p.toml")


def test_a_file_named_by_mistake_is_not_quoted():
    assert "hunter2" not in problems("PASSWORD=hunter2") + problems('PASSWORD="hunter2"')


def test_every_problem_is_reported_at_once_in_the_order_of_the_file():
    text = SAMPLE.replace("keep_user_state", "keep_users_state").replace('"7d"', "7").replace("Oslo", "Olso")
    assert problems(text + "[layouts.langraph]\n").splitlines() == [
        "p.toml is not a valid policy:",
        "  line 3: defaults.keep_users_state: unknown key: did you mean 'keep_user_state'?",
        '  line 7: tenants.acme.keep_contexts: 7 has no unit: write "7d" for days, or "7h" for hours',
        "  line 8: tenants.acme.timezone: 'Europe/Olso' is not a time zone: "
        'write "UTC" or a full name, such as "Europe/Oslo"',
        "  line 12: layouts.langraph: 'langraph' is not a kind of layout: did you mean 'langgraph'? "
        '(for your own tables, kind = "custom")',
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[default]", "line 1: default: unknown key: did you mean 'defaults'?"),
        ("[tenant.acme]", "line 1: tenant: unknown key: did you mean 'tenants'?"),
        (
            "[tenants.a]\nKeep-Contexts = 1",
            "line 2: tenants.a.Keep-Contexts: unknown key: did you mean 'keep_",
        ),
        ("[retry]\nzzz = 1", "choose from attempts, first_delay, max_delay"),
        ('keep_contexts = "1d"', "line 1: keep_contexts: belongs under [defaults]"),
        ('[tenants]\nkeep_contexts = "1d"', "line 2: tenants.keep_contexts: belongs under [defaults]"),
        ('[defaults]\nkeep_audit = "1d"', "belongs before the first section"),
        ("[tenants.acme.retry]", "belongs in a section of its own, [retry]"),
        ("[tenants.example.com]", 'needs quotes: [tenants."example.com"]'),
        ('[tenants.""]', 'line 1: tenants."": the name must have at least 1 character'),
        ("[[tenants]]", "must be a section"),
        ("layouts = 1", "write each as a section"),
        ('[defaults]\nsweep_schedule = "0 0 30 2 *"', "line 2: defaults.sweep_schedule: '0 0 30 2 *' names"),
        ("[defaults]\njanitor_schedule = 5", "line 2: defaults.janitor_schedule: must be a valid string"),
        ("[retry]\nattempts = 0", "line 2: retry.attempts: must be greater than or equal to 1"),
        ("[retry]\nattempts = true", "write a number"),
        ('[retry]\nfirst_delay = "forever"', "is not a duration"),
        ("[brake]\nmax_share = 0.2", 'such as "20%"'),
        ('[brake]\nmax_share = "101%"', "up to 100"),
        ("[pacing]\ncontexts_per_second = nan", "line 2: pacing.contexts_per_second"),
        ("[pacing]\nconnections = 5", "line 2: pacing.connections: must be less than or equal to 4"),
        ('fast_path = "no"', "must be a valid boolean"),
        ('\n[layouts.mine]\nkind = "custom"', "line 2: layouts.mine.table: is missing"),
        ('[layouts.adk]\n[layouts.again]\nkind = "adk"', "name the same tables"),
    ],
)
def test_a_mistake_is_named_with_its_cure(text, expected):
    assert expected in problems(text)


def test_a_flood_of_problems_is_cut_short():
    lines = problems("".join(f"[tenants.t{n}]\nkeep_contexts = 1\n" for n in range(500))).splitlines()
    assert (len(lines), lines[-1]) == (22, "  and 480 more")


def test_the_digest_follows_the_meaning_and_not_the_spelling():
    def digest(text):
        return parse(text, None).policy.digest

    defaults, acme, cafe = SAMPLE.split("\n\n")
    respelt = "\n".join([cafe, acme, defaults]).replace("7d", "1 week").replace("Europe/Oslo", "europe/oslo")
    assert digest(respelt) == digest(SAMPLE)
    additions = ["[retry]\nattempts = 6", '[brake]\nmax_share = "5%"', "[layouts.adk]"]
    changed = [SAMPLE.replace("7d", "8d"), SAMPLE.replace("acme", "acne"), f"fast_path = false\n{SAMPLE}"]
    assert len({*map(digest, [SAMPLE, *changed, *(SAMPLE + each for each in additions)])}) == 7
