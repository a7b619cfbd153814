"""`sql`."""

from ebbtide_worker.reports import sql as rendering
from ebbtide_worker.wording import printable

from .options import Json
from .output import print_json
from .session import session


def sql(json: Json = False) -> None:
    """Print the deleting transaction of each of the policy's layouts, for review."""
    with session() as workspace:
        bound, dialect = workspace.bind().refuse_mismatch(), workspace.database.engine.dialect
    policy = bound.policy
    copies = any(section.keep_deleted for section in (policy.defaults, *policy.tenants.values()))
    transactions = {
        layout.name: {
            kind: rendering.render(
                layout.name, bound_unit, dialect, copies=copies, announces=bool(policy.webhook)
            )
            for kind, bound_unit in layout.units.items()
        }
        for layout in bound.layouts
    }
    if json:
        print_json({"layouts": transactions})
        return
    text = "\n".join(
        [rendering.PREFACE, *(each for kinds in transactions.values() for each in kinds.values())]
    )
    print("\n".join(map(printable, text.removesuffix("\n").split("\n"))))
