import enum
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from collections import namedtuple
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from saved import ACTIONS, VALUES, assert_same, battery, things

import qladder as ql

FORMAT_1 = Path(__file__).parents[1] / "format-1"
KINDS = sorted(path.stem for path in FORMAT_1.glob("*.qladder"))
SEEDS = int(os.environ.get("QLADDER_SEEDS", 100))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "thing.qladder"


def through(path, thing):
    ql.save(thing, path, overwrite=True)
    return ql.load(path)


def test_every_kind_comes_back_whole(path):
    assert sorted(things()) == KINDS
    for kind, thing in things().items():
        assert_same(thing, through(path, thing), kind)


def test_a_belief_model_keeps_its_methods(path):
    tiger = ql.problems.tiger()
    given = tiger.start_belief, tiger.actions[0], tiger.observations[0]
    assert through(path, tiger).update(*given) == tiger.update(*given)


@pytest.mark.parametrize("version", [1, 2])
def test_files_in_each_format_still_open_and_work(version):
    """Never write these files again: they stand for what users have saved."""
    folder = FORMAT_1.with_name(f"format-{version}")
    old = {kind: ql.load(folder / f"{kind}.qladder") for kind in KINDS}
    assert old["policy"].discount == (None if version == 1 else 0.9)
    assert ql.solve(old["model"]).values == pytest.approx(VALUES)
    assert old["solution"].values == pytest.approx(VALUES)
    assert old["solution"].to_frame()["action"].to_list() == list(ACTIONS.values())
    assert old["evaluation"].values == pytest.approx([25 / 6] * 2)
    assert old["policy"].to_dict() == old["logged-solution"].policy.to_dict() == ACTIONS
    assert np.nanmax(old["policy"].q_values(1)) == pytest.approx(VALUES[1])
    assert old["timed-policy"].action("low", t=2) == "wait"
    assert old["network-policy"].q_values(0)[:2] == pytest.approx(old["deep-run"].q[0, :2])
    for kind in ("run", "deep-run"):
        assert (old[kind].stopped, old[kind].steps) == (True, 1000)
        assert ql.resume(old[kind], battery()).values == pytest.approx(VALUES, rel=0.05)
    assert old["study"].summary()["seeds"].to_list() == [3, 3, 3]
    within = ql.solve(battery(), horizon=50).start_value
    assert old["study"].optimum == pytest.approx(VALUES[0] if version == 1 else within)
    assert old["log"].to_frame().height == 1000
    assert ql.solve(old["grid"]).start_value == pytest.approx(-13)
    assert old["board"].layout.jumps == ((4, 14),)


def ring(names):
    def outcomes(state, _):
        yield 1, names[(names.index(state) + 1) % len(names)], 1

    return ql.from_function(outcomes, start=names[0], actions=[0])


def test_names_come_back_as_they_were(path):
    names = [1, "1", 2.0, (1,), ((), ("a", (2.5, None))), 10**30, -np.inf, "\udc80电\0", False]
    names += [Fraction(1, 3), Decimal("0.10"), 3j]
    assert repr(list(through(path, ring(names)).states)) == repr(names)
    place = namedtuple("place", "row column")
    back = through(path, ring([place(0, 1), (np.int64(2), np.str_("x"))])).states
    assert (back[0].column, back.index(place(0, 1)), back[1]) == (1, 0, (2, "x"))


@pytest.mark.parametrize(
    "name", [frozenset(), object(), (1, b"x"), enum.IntEnum("Gear", "low").low]
)
def test_other_names_are_refused_before_anything_is_written(path, name):
    path.write_text("earlier")
    with pytest.raises(ql.Error, match="numbers, strings and tuples"):
        ql.save(ring([name]), path, overwrite=True)
    assert (path.read_text(), list(path.parent.iterdir())) == ("earlier", [path])


@pytest.mark.skipif(sys.platform == "win32", reason="It needs resource limits.")
def test_a_full_disk_leaves_the_earlier_file_whole(path):
    ql.save(battery(), path)
    script = (
        "import resource, sys, qladder as ql; big = ql.problems.car_rental(); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)); ql.save(big, sys.argv[1])"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert "Error: Cannot write" in done.stderr
    assert (ql.load(path).n_states, list(path.parent.iterdir())) == (2, [path])


def rewritten(path, kind, change):
    """A file with sound checksums, whose members `change` has edited."""
    with zipfile.ZipFile(FORMAT_1 / f"{kind}.qladder") as old:
        members = {name: old.read(name) for name in old.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, data in members.items():
            new.writestr(name, data)
    return path


def text(old, new):
    return lambda members: members.update(
        {"qladder.json": members["qladder.json"].replace(old, new)}
    )


def as_npy(array):
    np.save(packed := io.BytesIO(), array)
    return packed.getvalue()


class Trap:
    def __reduce__(self):
        return pytest.fail, ("A pickle was loaded.",)


def huge_claim(members):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
    np.lib.format.write_array_header_1_0(packed := io.BytesIO(), header)
    members["0.npy"] = packed.getvalue()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (text(b'"format":1', b'"format":3'), "newer qladder"),
        (text(b'{"spaces":{"states"', b'{"os:system":{"states"'), "damaged"),
        (lambda members: members.update({"0.npy": as_npy(np.array([Trap()]))}), "damaged"),
        (huge_claim, "claims"),
        (lambda members: members.update({"0.npy": bytes(2**27)}), "claims"),
        (lambda members: members.update({"0.npy": as_npy(np.uint32([0, 9, 5]))}), "offsets"),
        (text(b'["high","low"]', b'{"range":[0,1000000000000,1]}'), "names"),
        (lambda members: members.pop("qladder.json"), "not written by qladder"),
    ],
)
def test_refusals(path, change, words):
    with pytest.raises(ql.Error, match=words):
        ql.load(rewritten(path, "model", change))


@pytest.mark.parametrize("data", [b"", b"state,action\n", pickle.dumps(Trap())])
def test_foreign_files(path, data):
    path.write_bytes(data)
    with pytest.raises(ql.Error, match="not written by qladder"):
        ql.load(path)


@pytest.mark.parametrize("kind", ["solution", "run", "study"])
def test_random_damage_gives_the_right_thing_or_a_refusal(path, kind):
    source, rng, refused = FORMAT_1 / f"{kind}.qladder", np.random.default_rng(0), 0
    whole = ql.load(source)
    for _ in range(SEEDS):
        data = bytearray(source.read_bytes())
        at, size = rng.integers(len(data)), rng.choice([1, 1, 4, 100, len(data)])
        data[at : at + size] = rng.bytes(size) if size < 100 else b""
        path.write_bytes(data)
        try:
            assert_same(whole, ql.load(path))
        except ql.Error:
            refused += 1
    assert refused > SEEDS / 2


def test_a_model_with_an_edited_array_is_refused_or_is_a_sound_model(path):
    rng, refused = np.random.default_rng(0), 0

    def edit(members):
        name = rng.choice([name for name in members if name.endswith(".npy")])
        array = np.load(io.BytesIO(members[name]))
        odd = [0, 1, 2, 7, 2**31] if array.dtype.kind == "u" else [np.nan, -1, 0.5, np.inf]
        array[rng.integers(len(array) or 1) :][:1] = rng.choice(odd)
        members[name] = as_npy(array[: len(array) - (rng.random() < 0.1)])

    for _ in range(SEEDS):
        try:
            mdp = ql.load(rewritten(path, "model", edit))
        except ql.Error:
            refused += 1
        else:
            assert ql.solve(mdp).values == pytest.approx(ql.evaluate(mdp, ql.solve(mdp)).values)
    assert refused > SEEDS / 2


def test_the_format_is_plain_zip_json_and_npy(path):
    ql.save(battery(), path)
    with np.load(path) as members:
        model = json.loads(members["qladder.json"])["content"]["model"]
        assert members[str(model["start"]["array"])].tolist() == [1, 0]


def test_what_came_in_as_float32_or_through_pandas_is_saved_too(path):
    import pandas as pd

    mdp = ql.from_arrays(np.float32([[[0, 1]], [[1, 0]]]), np.float32([1, 0]), discount=0.5)
    assert ql.solve(through(path, mdp)).values == pytest.approx([4 / 3, 2 / 3])
    run = ql.train(battery(), ql.TDPrediction(pd.Series(ACTIONS)), steps=10)
    assert through(path, run).algorithm.policy == ACTIONS
