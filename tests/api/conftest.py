from tests.service.conftest import replica, seed

__all__ = ["replica", "seed"]
