"""Files depend on the schema alone, and not on how the code names things."""

import json
import zipfile
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path

import pytest

import qladder as ql
from qladder.storage import schema
from qladder.storage.codec import decode, encode

TESTS = Path(__file__).parents[1]


@pytest.mark.parametrize("path", sorted(TESTS.glob("format-2/*")), ids=lambda path: path.stem)
def test_what_was_loaded_is_saved_with_the_same_tags_and_keys(path, tmp_path):
    def keys(path):
        found = set()

        def note(node):
            for tag, parts in node.items():
                if len(node) == 1 and tag in schema.BY_TAG and isinstance(parts, dict):
                    found.add((tag, *sorted(parts)))
            return node

        with zipfile.ZipFile(path) as archive:
            json.loads(archive.read("qladder.json"), object_hook=note)
        return found

    ql.save(ql.load(path), tmp_path / "again")
    assert keys(tmp_path / "again") == keys(path) != set()


def test_a_class_and_its_fields_can_be_renamed_with_no_change_to_a_file(monkeypatch):
    @dataclass
    class Ramp:
        last: float
        first: float
        over: float

    written = encode(ql.Decay(1.0, 0.25, over=0.5))[0]
    record = schema.Record("decay", Ramp)
    monkeypatch.setitem(schema.KEYS, "decay", "start=first end=last over")
    monkeypatch.setitem(schema.BY_TAG, "decay", record)
    monkeypatch.setitem(schema.BY_CLASS, Ramp, record)
    assert decode(written, lambda *_: None) == Ramp(last=0.25, first=1.0, over=0.5)
    assert encode(Ramp(last=0.25, first=1.0, over=0.5))[0] == written


def test_no_field_is_left_out_of_the_schema():
    assert ql.NetworkPolicy
    for tag in schema.KEYS:
        record = schema.BY_TAG[tag]
        own = (
            [f.name for f in fields(record.cls)] if is_dataclass(record.cls) else record.cls._fields
        )
        assert set(own) - set(record.attributes().values()) == set()
