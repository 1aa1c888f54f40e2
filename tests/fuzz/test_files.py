"""A damaged file is read, or refused with a message. campaign.py does the same at length."""

import json
import random

import pytest

from closlab.errors import InputError
from closlab.scenario.document import parse_document
from tests.fuzz.damage import damaged
from tests.fuzz.readers import READERS


@pytest.mark.parametrize("kind", READERS)
def test_a_damaged_file_is_read_or_refused(tmp_path, kind):
    reader, rng, refused = READERS[kind], random.Random(kind), 0
    path = tmp_path / reader.name
    path.write_bytes(reader.sample)
    reader.read(path)
    for _ in range(60):
        path.write_bytes(damaged(rng, reader.sample))
        try:
            reader.read(path)
        except InputError:
            refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    "text", ['a: "\\Uffffffff"', 'a: "\\U00110000"', f"%YAML 1.{'9' * 5000}\n---\na: 1"], ids=range(3)
)
def test_a_number_too_large_for_the_yaml_scanner(text):
    with pytest.raises(InputError, match="file: not valid YAML: an escape or a version number"):
        parse_document(text, "file")


@pytest.mark.filterwarnings("error")
def test_a_yaml_anchor_may_be_used_again_without_a_warning():
    assert parse_document("[&a 1, &a 2, *a]", "file").values == [1, 2, 2]


def test_a_character_written_as_two_escapes_is_joined_and_half_of_one_is_refused():
    assert parse_document(json.dumps({"🐘": "🐁"}), "file").values == {"🐘": "🐁"}
    with pytest.raises(InputError, match=r"file:1: an escape in .* is half of a character"):
        parse_document('name: "\\ud800"', "file")


@pytest.mark.parametrize("base", ["0x", "0o", "0b"])
def test_an_stf_number_too_long_to_print(tmp_path, base):
    path = tmp_path / "long.stf"
    path.write_text(f"add by_mask 1 valid:1 address:{base}{'1' * 15_000} mark(value:1)")
    with pytest.raises(InputError, match="isn't a number"):
        READERS["STF"].read(path)
