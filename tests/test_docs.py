"""The manual's policies validate, its commands run, its links resolve, and it leaves nothing out."""

import json
import re
import shlex
from itertools import takewhile
from pathlib import Path
from textwrap import dedent
from typing import get_args

import pytest
import typer
from pydantic import BaseModel

from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.policy_file import parse
from ebbtide_store import Store
from ebbtide_store.holds import records as holds
from ebbtide_store.layouts.kinds import KINDS
from ebbtide_worker.cli.app import app
from ebbtide_worker.settings import Settings
from tests.support.data import Clock
from tests.support.deployment import Deployment
from tests.support.servers import wait_until

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])
}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
POLICY = '[defaults]\nkeep_contexts = "30d"\nkeep_user_state = "180d"\nkeep_finished_tasks = "1h"\n'


def blocks(language):
    """Each fenced block of that language, by page and line."""
    return {
        f"{name}:{len(page[: found.start()].splitlines()) + 1}": dedent(found[2])
        for name, page in PAGES.items()
        for found in FENCE.finditer(page)
        if found[1] == language
    }


def commands(block):
    """The words of each `ebbtide` and `celery` line, up to a pipe, a redirection or a comment."""
    for line in map(str.strip, block.replace("\\\n", "").splitlines()):
        if line.startswith(("ebbtide ", "celery ")):
            words = shlex.split(line, comments=True)
            yield tuple(takewhile(lambda word: not re.match(r"[|&;<]|2?>", word), words))


def is_one_off(words):
    return words[0] == "ebbtide" and words[1] not in ("run", "demo")


SCRIPTS = {place: list(commands(block)) for place, block in blocks("sh").items()}
ONE_OFF = {place: found for place, script in SCRIPTS.items() if (found := list(filter(is_one_off, script)))}
SLOW = list(dict.fromkeys(words for script in SCRIPTS.values() for words in script if not is_one_off(words)))
WITH_A_WORKER = [words for words in SLOW if words[0] == "celery" and not {"worker", "beat"} & set(words)]
# tests/cli runs the demo, which takes no options.
SERVICES = [words for words in SLOW if words not in [*WITH_A_WORKER, ("ebbtide", "demo")]]


@pytest.fixture
def scratch(tmp_path, sqlite_url):
    with Store.open(sqlite_url, clock=Clock()) as store:
        for tenant in map(store.tenant, ("acme", "globex")):
            tenant.tasks.create("t1", context_id="c1", owner="u1", state="completed")
            tenant.conversations.append("c1", "hello")
            tenant.state.for_user("u1").set("language", "nb")
        store.tenant("globex").conversations.append("disputed", "hello", owner="u2")
        holds.add(store._database, "globex", owner="u2", reason="a dispute", actor="test")
    with Deployment(tmp_path, sqlite_url) as made:
        made.policy(POLICY)
        yield made


@pytest.mark.parametrize("place", blocks("toml"))
def test_each_policy_validates(place):
    assert parse(blocks("toml")[place], place).policy.layouts


@pytest.mark.parametrize("place", ONE_OFF)
def test_each_block_of_commands_runs(scratch, place):
    for words in ONE_OFF[place]:
        for name in (word for word in words if word.endswith(".toml")):
            (scratch.folder / Path(name).name).write_text(POLICY)
        arguments = (Path(word).name if word.endswith(".toml") else word for word in words[1:])
        finished = scratch.command(*arguments, stdin="y\n")
        assert finished.status == 0, f"{shlex.join(words)}\n{finished.out}{finished.err}"


@pytest.mark.parametrize("words", SERVICES, ids=shlex.join)
@pytest.mark.slow
def test_each_service_starts(scratch, words):
    process = scratch.start("ebbtide_worker" if words[0] == "ebbtide" else "celery", *words[1:])
    if "beat" in words:
        broker = "the beat to reach the broker"
        wait_until(
            lambda: process.popen.poll() is not None or list(scratch.folder.glob("ebbtide-*/*")), broker
        )
    else:
        process.ready()
    assert process.popen.poll() is None, process.log


@pytest.mark.slow
def test_each_celery_call_is_carried_out(scratch):
    worker, task, finished = scratch.start().ready(), None, 0

    def outcomes():
        manual = (each for each in worker.events("run_finished") if "dry_run" in each)
        return [*worker.events("run_failed"), *manual]

    for words in WITH_A_WORKER:
        done = scratch.spawn(*(words[:-1] if "result" in words else words), *[task] * ("result" in words))
        assert done.status == 0, f"{shlex.join(words)}\n{done.err}"
        if "call" in words:
            task, finished = done.out.strip(), finished + 1
            wait_until(lambda count=finished: len(outcomes()) == count, shlex.join(words))
            assert all(each.get("ok") for each in outcomes()), worker.log
        elif "result" in words:
            assert "swept" in done.out
    assert finished


def test_the_python_sample_of_the_policy_page_runs(scratch, monkeypatch):
    (sample,) = (block for place, block in blocks("python").items() if place.startswith("docs/policy.md"))
    monkeypatch.chdir(scratch.folder)
    exec(sample.replace("ebbtide.db", "store.db"), names := {})
    assert (names["swept"].contexts, names["evicted"]) == (1, 0)


@pytest.mark.parametrize("name", PAGES)
def test_each_link_resolves(name):
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", FENCE.sub("", page), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", FENCE.sub("", PAGES[name])):
        path, _, anchor = link.partition("#")
        target = (ROOT / name).parent / path if path else ROOT / name
        if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
            broken.append(link)
    assert not broken, " ".join(broken)


def leaves(command, path=()):
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, (*path, name))
    if not hasattr(command, "commands"):
        yield " ".join(path), command


COMMANDS = dict(leaves(typer.main.get_command(app)))


def rows_about(command, heading):
    """The rows of the reference's table under that heading whose first cell names the command."""
    section = PAGES["docs/commands.md"].partition(f"\n## {heading}\n")[2].partition("\n#")[0]
    about = re.compile(rf"\|[^|]*`{command}( [A-Z[][^`]*)?`")
    return "\n".join(filter(about.match, section.splitlines()))


def test_the_reference_gives_exactly_the_options_of_each_command():
    documented = {name: set(re.findall(r"--[a-z-]+", rows_about(name, "Commands"))) for name in COMMANDS}
    assert documented == {
        name: {option for each in command.params for option in each.opts if option.startswith("--")}
        - {"--json"}
        for name, command in COMMANDS.items()
    }
    assert all(rows_about(name, "Commands") for name in COMMANDS)


def test_the_reference_names_each_key_that_a_command_prints(scratch):
    needed = {
        "explain": "c1 --tenant acme",
        "erase": "--tenant acme --owner u1 --dry-run",
        "hold add": "--tenant globex --reason why",
        "hold release": "1",
        "restore": "--tenant acme --context c1 --dry-run",
        "export": "--tenant globex --owner u1",
    }
    scratch.environment["EBBTIDE_JOURNAL_URL"] = f"sqlite:///{scratch.folder}/journal.db"
    scratch.policy(POLICY + 'keep_deleted = "7d"')
    held = scratch.command("erase", "--tenant", "globex", "--owner", "u2", "--yes", "--json").json
    needed["erasures show"] = needed["erasures cancel"] = held["run"]
    # An owner in another spelling is left, so that erasure is partial.
    partial = scratch.command("erase", "--tenant", "globex", "--owner", "U1", "--yes", "--json").json
    needed["erasures close"] = f"{partial['run']} --reason done"
    needed["files forget"] = "--reason why --yes"
    missing = set()
    for name, command in COMMANDS.items():
        if any("--json" in each.opts for each in command.params):
            done = scratch.command(*name.split(), *needed.get(name, "").split(), "--json")
            printed = json.loads(done.err.splitlines()[-1]) if name == "export" else done.json
            keys = {key for row in (printed if isinstance(printed, list) else [printed]) for key in row}
            text = rows_about(name, "JSON")
            if "a run's result" in text:
                text += PAGES["docs/commands.md"].partition("### A run's result")[2].partition("\n#")[0]
            missing |= {(name, key) for key in keys if f"`{key}`" not in text}
    assert missing == set()


def keys_of(model):
    for name, field in model.model_fields.items():
        yield field.alias or name
        for held in (field.annotation, *get_args(field.annotation)):
            if isinstance(held, type) and issubclass(held, BaseModel) and name != "layouts":
                yield from keys_of(held)


def undocumented(keys, *pages):
    text = "\n".join(page for name, page in PAGES.items() if name.startswith(pages))
    return {key for key in keys if not re.search(rf"[`[.]{key}\b|^{key} =", text, re.MULTILINE)}


def test_each_policy_key_and_environment_variable_is_documented():
    assert undocumented([*keys_of(Policy), *KINDS], "docs/policy.md") == set()
    layout_keys = [key for options in KINDS.values() for key in keys_of(options)]
    assert undocumented(layout_keys, "docs/policy.md", "docs/stores/") == set()
    fields = Settings.model_fields.items()
    variables = [field.validation_alias or f"EBBTIDE_{name.upper()}" for name, field in fields]
    assert undocumented(variables, "docs/commands.md") == set()


def test_the_index_leads_to_every_page():
    linked = set(re.findall(r"\]\(([\w/-]+\.md)", PAGES["docs/README.md"]))
    assert {path.name for path in ROOT.glob("docs/*.md")} - linked == {"README.md"}


def test_each_layouts_sql_is_linked_from_a_page():
    linked = {kind for page in PAGES.values() for kind in re.findall(r"sql/([\w-]+)\.sql\)", page)}
    assert linked == {path.stem for path in ROOT.glob("docs/sql/*.sql")} >= set(KINDS)
