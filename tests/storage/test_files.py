import base64
import errno
import json
import os
import stat
import struct
from pathlib import Path

import numpy as np
import pytest

from deap_metric import storage
from deap_metric.errors import InputError


@pytest.fixture
def document(tmp_path):
    path = tmp_path / "model.json"
    storage.write_document(path, "model", 2, {"weights": np.array([0.125, 7.0]), "name": "ñ<b>"})
    return path


def test_a_document_comes_back_with_its_format_and_version(document):
    assert storage.read_document(document, "model", 2) == {
        "format": "deap-metric model",
        "version": 2,
        "weights": [0.125, 7.0],
        "name": "ñ<b>",
    }


def test_a_later_release_reads_an_older_version(document):
    assert storage.read_document(document, "model", 3)["version"] == 2


def test_a_newer_version_asks_for_an_upgrade(document):
    with pytest.raises(InputError, match=r"version 2.*Upgrade"):
        storage.read_document(document, "model", 1)


def test_another_kind_is_named(document):
    with pytest.raises(InputError, match=r"deap-metric model.*not a deap-metric checkpoint"):
        storage.read_document(document, "checkpoint", 2)


def test_a_reindented_document_still_opens(document):
    document.write_text(json.dumps(json.loads(document.read_text()), indent=2))
    assert storage.read_document(document, "model", 2)["weights"] == [0.125, 7.0]


def test_every_truncation_and_every_changed_byte_is_refused(document):
    whole = document.read_bytes().rstrip()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            document.write_bytes(damaged)
            with pytest.raises(InputError, match=r"model\.json"):
                storage.read_document(document, "model", 2)


@pytest.mark.parametrize(
    "content",
    [b"\x80\x04\x95", b"[]", b"null", b"[" * 100_000, b'{"format": "deap-metric model"}'],
    ids=["pickle", "list", "null", "deep", "no version"],
)
def test_foreign_files_are_refused(document, content):
    document.write_bytes(content)
    with pytest.raises(InputError, match=r"model\.json"):
        storage.read_document(document, "model", 2)


def test_a_missing_file_a_folder_and_an_oversized_file_are_refused(document, monkeypatch):
    for path in (document.with_name("absent"), document.parent):
        with pytest.raises(InputError, match="cannot read"):
            storage.read_document(path, "model", 2)
    monkeypatch.setattr(storage.documents, "MAX_DOCUMENT_BYTES", 10)
    with pytest.raises(InputError, match="too large"):
        storage.read_document(document, "model", 2)


def test_what_could_not_be_read_back_is_not_written(document, monkeypatch):
    before = document.read_bytes()
    monkeypatch.setattr(storage.documents, "MAX_DOCUMENT_BYTES", 500)
    with pytest.raises(InputError, match="too large"):
        storage.write_document(document, "model", 2, {"name": "x" * 500})
    assert document.read_bytes() == before


def test_a_full_disk_keeps_the_old_file_and_leaves_no_draft(document, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = document.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        storage.write_atomic(document, "new")
    assert document.read_bytes() == before
    assert list(document.parent.iterdir()) == [document]


def test_an_interrupt_keeps_the_old_file_and_leaves_no_draft(document):
    before = document.read_bytes()
    with pytest.raises(KeyboardInterrupt), storage.atomic_open(document) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert document.read_bytes() == before
    assert list(document.parent.iterdir()) == [document]


def test_places_that_take_no_file_are_clear_errors(document):
    with pytest.raises(InputError, match="cannot write"):
        storage.write_atomic(document.parent / "absent" / "file", "text")
    with pytest.raises(InputError, match="cannot write"):
        storage.write_atomic(document.parent, "text")
    with pytest.raises(InputError, match="cannot write"):
        storage.ensure_writable(document / "folder")


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX links and permissions")
def test_replacing_a_file_keeps_its_link_and_its_privacy(document):
    link = document.with_name("link")
    link.symlink_to(document)
    document.chmod(0o600)
    storage.write_atomic(link, "new")
    assert link.is_symlink()
    assert document.read_text() == "new"
    assert stat.S_IMODE(document.stat().st_mode) == 0o600


def test_packed_arrays_are_exact():
    values = np.array([[0.1, -0.0, np.inf], [5e-324, np.nan, 1 / 3]]).T
    back = storage.unpack_array(json.loads(storage.to_json(storage.pack_array(values))))
    assert back.shape == (3, 2)
    assert back.tobytes() == values.tobytes()


def test_arrays_of_version_1_checkpoints_open():
    packed = {"shape": [1, 2], "float64": base64.b64encode(struct.pack("<2d", 0.1, -3)).decode()}
    assert storage.unpack_array(packed).tolist() == [[0.1, -3]]


def test_a_wide_diagonal_is_stored_by_its_entries():
    stack = np.stack([np.diag(np.arange(200.0)), np.eye(200)])
    text = storage.to_json(storage.pack_array(stack))
    assert len(text) < 10_000
    assert np.array_equal(storage.unpack_array(json.loads(text)), stack)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
@pytest.mark.parametrize(
    ("folder_mode", "file_mode", "expected"),
    [(0o755, 0o644, 0o664), (0o755, 0o600, 0o600), (0o755, 0o640, 0o660), (0o700, 0o644, 0o600)],
)
def test_rows_are_no_more_readable_than_their_source(document, folder_mode, file_mode, expected):
    source = document.with_name("data") / "rows.csv"
    source.parent.mkdir()
    source.touch()
    source.chmod(file_mode)
    source.parent.chmod(folder_mode)
    document.chmod(0o664)
    storage.write_atomic(document, "rows", sources=[source])
    assert stat.S_IMODE(document.stat().st_mode) == expected


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_rows_from_no_file_are_private_from_the_first_byte(tmp_path):
    with storage.atomic_open(tmp_path / "model", sources=[None]) as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) == 0o600


def test_a_file_that_a_scanner_holds_for_a_moment_is_still_replaced(document, monkeypatch):
    refusals, replace = [PermissionError(errno.EACCES, "in use")] * 2, Path.replace

    def busy(draft, target):
        if refusals:
            raise refusals.pop()
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", busy)
    storage.write_atomic(document, "new")
    assert document.read_text() == "new"


def test_an_unwritable_folder_is_tried_once(tmp_path, monkeypatch):
    attempts = []

    def refuse(name, *arguments, **options):
        attempts.append(name)
        raise PermissionError(errno.EACCES, "Access is denied")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Access is denied"):
        patch.setattr(os, "open", refuse)
        storage.ensure_writable(tmp_path)
    assert len(attempts) == 1


def test_megabytes_of_arrays_are_attached_once_and_checked(tmp_path):
    path, large = tmp_path / "large.json", np.random.default_rng(0).normal(size=(1100, 1000))
    arrays = {"a": large, "again": large, "small": np.arange(3), "empty": np.empty((0, 2))}
    storage.write_document(path, "test", 1, {n: storage.pack_array(a) for n, a in arrays.items()})
    assert path.stat().st_size < 1.001 * large.nbytes
    document = storage.read_document(path, "test", 1)
    for name, array in arrays.items():
        back = storage.unpack_array(document[name])
        np.testing.assert_array_equal(back, array)
        assert back.flags.writeable and back.flags.aligned

    whole = path.read_bytes()
    for at in (60, len(whole) // 2, whole.rindex(b"document.json")):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=r"large\.json"):
                storage.read_document(path, "test", 1)
