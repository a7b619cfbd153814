"""`approve`, `pause` and `resume`."""

from ebbtide_schedules import _brake, _layout_brake, _policy_file
from ebbtide_store._books import pauses

from .._logs import log
from .._operator import holding
from .._ready import never_seen
from .options import AnyTenant, Json, Reason, Yes
from .output import confirm, print_json, records, say
from .session import session


def approve(tenant: AnyTenant = None, yes: Yes = False, json: Json = False) -> None:
    """Accept the shortened windows, and changed layouts, in this policy file."""
    with session(write=True) as opened:
        database, actor = opened.database, opened.settings.actor
        file = _policy_file.load(opened.settings.policy or _policy_file.DEFAULT_PATH)
        ready = opened.ready(file).refuse_mismatch()
        cuts = _brake.measure(database, ready.layouts, _brake.unapproved(database, file.policy, tenant))
        changes = _layout_brake.unapproved(database, file.policy.layouts, remember=False)
        if tenant and changes:
            log.warning(
                "layout_not_approved", advice="a layout serves every tenant: approve it without --tenant"
            )
            changes = []
        lost = [hold for change in changes for hold in holding.no_longer_matching(database, change)]
        for line in [*(f"{cut.tenant}: {cut}" for cut in cuts), *map(str, changes)]:
            say(line, stderr=json)
        if lost:
            say(
                "These holds would no longer match all that they protect. Place them again:",
                "red",
                stderr=json,
            )
            records(lost, "id tenant owner context reason", none="", stderr=json)
        if (cuts or changes) and not yes:
            confirm("Approve? What this expires is then deleted for good.")
        _brake.approve(database, cuts, actor)
        _layout_brake.approve(database, changes, actor)
    if json:
        windows = [cut.as_json() for cut in cuts]
        print_json({"windows": windows, "layouts": [*map(str, changes)], "holds_no_longer_matching": lost})
    else:
        say("Approved." if cuts or changes else f"Nothing in {file.name} needs approval.")


def pause(tenant: AnyTenant = None, reason: Reason = None, json: Json = False) -> None:
    """Stop deleting, on every replica, until `resume`. Erasure still works."""
    # It reads no policy file, so that it works when the file is the trouble.
    with session(write=True, uses_policy=False) as opened:
        changed = pauses.pause(opened.database, tenant, actor=opened.settings.actor, reason=reason)
        if tenant and opened.published and tenant not in (known := opened.ready(opened.published).tenants()):
            log.warning("tenant_never_seen", tenant=tenant, advice=never_seen(tenant, known))
    if json:
        print_json({"tenant": tenant, "paused": True, "changed": changed})
    else:
        say(f"Deleting {'is' if changed else 'was already'} paused for {tenant or 'all tenants'}.")


def resume(tenant: AnyTenant = None, json: Json = False) -> None:
    """Lift a pause."""
    with session(write=True, uses_policy=False) as opened:
        changed = pauses.resume(opened.database, tenant, actor=opened.settings.actor)
        still = [name or None for name in pauses.in_force(opened.database)]
    if json:
        print_json({"tenant": tenant, "changed": changed, "still_paused": still})
        return
    say(f"{'Lifted the pause' if changed else 'There was no pause'} on {tenant or 'all tenants'}.")
    if still:
        say(f"Still paused: {', '.join(name or 'all tenants' for name in still)}.", "yellow")
