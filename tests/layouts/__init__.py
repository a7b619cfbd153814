import pytest

pytest.register_assert_rewrite("tests.layouts.support", "tests.layouts.libraries.support")
