import json
import zipfile
from dataclasses import dataclass, replace

import numpy as np
import pytest

from cbedge.runtime import CbedgeError, Codebook
from cbedge.runtime.schemes import KINDS, GainScheme
from tests.conftest import ROOT
from tests.synthetic import synthetic_codebook


@pytest.fixture(params=KINDS)
def saved(request, tmp_path):
    codebook = synthetic_codebook(request.param, 20, 4)
    codebook.save(tmp_path / "site.cbk")
    return codebook, tmp_path / "site.cbk"


def rewrite_header(path, **changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["header.json"] = json.dumps(json.loads(members["header.json"]) | changes)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def test_a_codebook_comes_back_whole(saved, tmp_path):
    codebook, path = saved
    loaded = Codebook.load(path)
    assert loaded.fingerprint == codebook.fingerprint
    np.testing.assert_equal(loaded.scheme.stored(), codebook.scheme.stored())
    loaded.save(tmp_path / "again.cbk")
    assert (tmp_path / "again.cbk").read_bytes() == path.read_bytes()


@pytest.mark.parametrize("source", ["new", "format 1"])
def test_the_fingerprint_follows_the_base_stations_tables_alone(tmp_path, source):
    codebook = synthetic_codebook("stages", 20, 4)
    if source == "format 1":
        path = ROOT / "tests/data/format1/stages.cbk"
        codebook = Codebook.load(path)
        with zipfile.ZipFile(path) as archive:
            assert codebook.fingerprint == archive.read("fingerprint").decode()
    scheme = codebook.scheme
    replace(codebook, scores={"sgcs": 0.1}, scheme=replace(scheme, paths=2)).save(tmp_path / "a")
    assert Codebook.load(tmp_path / "a").fingerprint == codebook.fingerprint
    for other in (
        replace(scheme, shapes=-scheme.shapes),
        replace(scheme, phases=scheme.phases + 1),
    ):
        assert replace(codebook, scheme=other).fingerprint != codebook.fingerprint


def test_a_float_stays_a_float(tmp_path, monkeypatch):
    @dataclass(frozen=True, eq=False)
    class Tilted(GainScheme):
        kind = "tilted"
        tilt: float

    monkeypatch.setitem(KINDS, "tilted", Tilted)
    scheme = Tilted(**synthetic_codebook("gain", 20, 4).scheme.stored(), tilt=np.float32(0.75))
    Codebook(scheme, b"").save(tmp_path / "site.cbk")
    assert Codebook.load(tmp_path / "site.cbk").scheme.tilt == 0.75


def test_a_cut_file_is_refused(saved):
    _, path = saved
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(CbedgeError, match="cut or altered"):
        Codebook.load(path)


def test_an_edit_that_keeps_the_zip_valid_is_refused(saved):
    rewrite_header(saved[1], scores={"sgcs": 1.0})
    with pytest.raises(CbedgeError, match="do not match its checksum"):
        Codebook.load(saved[1])


def test_a_newer_format_asks_for_an_upgrade(saved):
    rewrite_header(saved[1], format=3)
    with pytest.raises(CbedgeError, match=r"format version 3.*Upgrade"):
        Codebook.load(saved[1])
