"""What a release has made public stays: names.txt may only grow."""

from tests.compatibility import names


def test_no_public_name_has_gone_or_moved():
    stored, current = names.stored(), set(names.current())
    assert len(stored) >= 1592  # those of release 0.1.0
    assert [name for name in stored if name not in current] == []
