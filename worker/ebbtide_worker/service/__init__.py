"""The long-running worker: Celery, the tick, metrics and health."""
