"""The running service. Its one public name is `app`, for `celery -A ebbtide_worker`."""

from typing import Any


def __getattr__(name: str) -> Any:
    # Made on first use, so that commands which need no broker do not load Celery.
    if name != "app":
        raise AttributeError(name)
    from ebbtide_worker.service.app import app_from_environment

    return app_from_environment()
