import pytest


@pytest.fixture(autouse=True)
def _without_stored_files(no_stored_files):
    """No test here repeats a run from its folder."""
