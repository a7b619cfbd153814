"""Which of a thread's rows a run still needs, if it loaded the thread just before that was deleted.

Such a run saves only the values that it changes. Its checkpoints name the blobs of the others, and a
`DeltaChannel` is rebuilt from the writes of their ancestors.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Select, TableClause, case, func, select

from ebbtide_store.db.checkpoints import DELTA_COUNTERS, JAVASCRIPT_DELTAS, channel_versions
from ebbtide_store.db.values import Expr, Values
from ebbtide_store.sweep.threads import NEWEST_CHECKPOINT, THREAD


def needed_to_resume(values: Values, checkpoints: TableClause, table: TableClause) -> Expr:
    """A condition on the rows of `checkpoints`, or of the table of their writes or blobs."""
    row, needed = table.c, checkpoints.alias("needed")
    starts = _starts(values, checkpoints).subquery("starts")
    from_start = (needed.c.checkpoint_ns == starts.c.checkpoint_ns) & (
        needed.c.checkpoint_id >= starts.c.start
    )
    rows = (
        select(needed.c.checkpoint_ns)
        .join_from(starts, needed, from_start)
        .where(needed.c.thread_id == THREAD)
    )
    if "checkpoint_id" in row:
        own, theirs = (row.checkpoint_ns, row.checkpoint_id), rows.add_columns(needed.c.checkpoint_id)
        # A run's first writes can be saved before the checkpoint that they belong to.
        is_ahead = row.checkpoint_id > NEWEST_CHECKPOINT
        return (row.thread_id == THREAD) & (
            sa.tuple_(*own).in_(theirs.correlate(None)).is_(sa.true()) | is_ahead
        )
    named = channel_versions(needed)
    blobs = rows.add_columns(named.c.key, named.c.value).correlate(None)
    # IS TRUE makes PostgreSQL hash the query once. As a join, it could run it for each row of a huge thread.
    return (row.thread_id == THREAD) & sa.tuple_(row.checkpoint_ns, row.channel, row.version).in_(blobs).is_(
        sa.true()
    )


def _starts(values: Values, checkpoints: TableClause) -> Select[Any, Any]:
    """The namespaces in which a run can resume, each with the least checkpoint id that the run needs."""
    row = checkpoints.alias("every").c
    newest = func.max(row.checkpoint_id)
    has_deltas = sa.or_(
        *(values.json_text(row.metadata, key).is_not(None) for key in (DELTA_COUNTERS, JAVASCRIPT_DELTAS))
    )
    # After a fork, a checkpoint's ancestors need not be the ones just before it, so deltas need them all.
    start = case((func.max(case((has_deltas, row.checkpoint_id))) == newest, ""), else_=newest)
    # A colon marks one call of a subgraph. That is over once the graph itself has saved again.
    can_go_on = (values.position(row.checkpoint_ns, sa.literal(":")) == 0) | (newest > NEWEST_CHECKPOINT)
    query = select(row.checkpoint_ns, start.label("start")).where(row.thread_id == THREAD)
    return query.group_by(row.checkpoint_ns).having(can_go_on)
