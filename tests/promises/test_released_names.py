"""Every name that was released is still there."""

from pathlib import Path

import pytest

from . import surface


@pytest.mark.slow
def test_each_released_function_argument_command_key_task_and_metric_is_still_there(tmp_path):
    released = set(Path(__file__).with_name("released.txt").read_text().splitlines())
    assert len(released) > 500
    assert released - surface.names(tmp_path) == set()
