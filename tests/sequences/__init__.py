import pytest

pytest.register_assert_rewrite("tests.sequences.actions", "tests.sequences.checks")
