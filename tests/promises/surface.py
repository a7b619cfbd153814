"""Lists the names that programs can depend on. `released.txt` is what it printed under each release."""

import inspect
import re
import tempfile
from pathlib import Path
from typing import get_args

import typer
from pydantic import BaseModel

import ebbtide_store
from ebbtide_schedules.policy.model import Policy
from ebbtide_store import Store, a2a, aio
from ebbtide_store.layouts.kinds import KINDS
from ebbtide_worker.cli.app import app
from ebbtide_worker.settings import Settings
from tests.support.data import Clock, sql
from tests.support.deployment import Deployment
from tests.support.servers import wait_until

_POLICY = '[defaults]\nkeep_contexts = "{}"\nkeep_user_state = "30d"\nkeep_finished_tasks = "1h"\n'
_POLICY += 'keep_deleted = "7d"\n'
_REFUSE = """CREATE TRIGGER no BEFORE DELETE ON ebbtide_contexts WHEN OLD.id = 'bad'
    BEGIN SELECT RAISE(ABORT, ''); END"""
_LINES = """check; doctor; plan; hold add --tenant acme --context held --reason why; hold list
explain held --tenant acme; sweep --dry-run; janitor; erase --tenant acme --context c --yes; sweep
failures list; failures retry; pause; status; resume; audit; hold release 1
erasures list; trash list; restore --tenant acme --context idle --dry-run; trash empty --tenant acme --yes
approve --yes"""
_TASKS = """import inspect, ebbtide_worker
for name, task in ebbtide_worker.app.tasks.items():
    if name.startswith("ebbtide."):
        print("task", name, *(f"\\ntask {name} {each}" for each in inspect.signature(task.run).parameters))
"""


def _callable(name, function):
    yield name
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        position = "" if each.kind is each.KEYWORD_ONLY else f" at {place}"
        yield f"{name} {each.name}{position}"
        if each.default is not each.empty:
            yield f"{name} {each.name} is optional"


def _members(name, owner):
    yield name
    for member in (each for each in dir(owner) if not each.startswith("_") or each == "__init__"):
        value = getattr(owner, member, None)
        if inspect.isroutine(value) and getattr(value, "__module__", "").startswith("ebbtide"):
            yield from _callable(f"{name}.{member}", value)
        elif isinstance(value, property):
            yield f"{name}.{member}"


def _library(store):
    for name in ebbtide_store.__all__:
        yield from _members(f"python {name}", getattr(ebbtide_store, name))
    for module in (a2a, aio):
        for name, value in vars(module).items():
            if inspect.isclass(value) and value.__module__ == module.__name__ and name[0] != "_":
                yield from _members(f"python {module.__name__}.{name}", value)
    tenant = store.tenant("acme")
    for name in ("tasks", "conversations", "state", "push_configs"):
        yield from _members(f"python Tenant.{name}", getattr(tenant, name))
    yield from _members("python Tenant.state.for_user()", tenant.state.for_user("u1"))


def _options(command, path="command"):
    yield path
    yield from (f"{path} {name}" for each in command.params for name in (*each.opts, *each.secondary_opts))
    for name, inner in getattr(command, "commands", {}).items():
        yield from _options(inner, f"{path} {name}")


def _within(annotation):
    return [annotation, *(each for inner in get_args(annotation) for each in _within(inner))]


def _keys(model, path):
    for name, field in model.model_fields.items():
        yield (key := f"{path}.{field.alias or name}")
        for held in _within(field.annotation):
            if inspect.isclass(held) and issubclass(held, BaseModel) and name != "layouts":
                yield from _keys(held, key)


def _json(value, path):
    yield path
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _json(inner, f"{path}.{key}")
    for inner in value if isinstance(value, list) else ():
        yield from _json(inner, f"{path}[]")


def _printed(deployment):
    for line in re.split("; |\n", _LINES):
        name = " ".join(
            line.split()[: 2 if line.startswith(("hold", "failures", "erasures", "trash")) else 1]
        )
        yield from _json(deployment.command(*line.split(), "--json").json, f"json {name} ")


def _served(deployment):
    worker = deployment.start().ready()
    wait_until(lambda: worker.metric("ebbtide_survey_timestamp_seconds"), "the gauges")
    wait_until(lambda: worker.metric("ebbtide_last_success_timestamp_seconds"), "a run")
    text = worker.get("/metrics")[1]
    yield from (f"metric {name} {kind}" for name, kind in re.findall(r"# TYPE (ebbtide\w+) (\w+)", text))
    for name, labels in re.findall(r"(?m)^(ebbtide\w+)\{(.*)\}", text):
        yield f"metric {name} by {' '.join(sorted(re.findall(r'([a-z_]+)=', labels)))}"
    yield from (f"route {path}" for path in ("/metrics", "/healthz", "/readyz") if worker.get(path)[0] == 200)


def names(folder):
    url = f"sqlite:///{folder}/store.db"
    found = {*_options(typer.main.get_command(app)), *_keys(Policy, "policy")}
    found |= {key for kind, options in KINDS.items() for key in _keys(options, f"policy.layouts.{kind}")}
    fields = Settings.model_fields.items()
    found |= {f"setting {field.validation_alias or 'EBBTIDE_' + name.upper()}" for name, field in fields}
    with Store.open(url, clock=Clock()) as store, Deployment(folder, url) as deployment:
        for context in ("c", "held", "bad", "idle"):
            store.tenant("acme").tasks.create(context, context_id=context, owner="u1", state="completed")
        sql(url, _REFUSE)
        deployment.policy(_POLICY.format("30d"))
        (folder / "tasks.py").write_text(_TASKS)
        found |= {*_library(store), *_printed(deployment), *_served(deployment)}
        found |= set(deployment.spawn("tasks").out.splitlines())
    return {name.strip() for name in found}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*sorted(names(Path(scratch))), sep="\n")
