import io
import json
import os
import pickle
import signal
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import R, assert_same, output_of, run_python, start_python

import fastknn as fk

VERSION_1 = Path(__file__).parent / "data" / "version1.fastknn"
X = R(0).random((30, 2))
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.fixture
def saved(tmp_path):
    fk.Index(X).save(tmp_path / "index")
    return tmp_path / "index"


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(
    ("rows", "metric", "parameters"),
    [
        (X.astype("f4"), "euclidean", {}),
        (X.astype(">f8"), "cosine", {}),
        (X > 0.5, "euclidean", {}),
        (X, "manhattan", {"w": [1, 3]}),
        (X, "minkowski", {"p": 3}),
        (X, "minkowski", {"p": np.inf}),
        (X, "seuclidean", {}),
        (X, "mahalanobis", {}),
        (X, "haversine", {}),
        ((X * 255).astype("u1"), "hamming", {"packed": True}),
    ],
)
def test_a_saved_or_pickled_index_gives_the_same_bits(tmp_path, mmap, rows, metric, parameters):
    index = fk.Index(rows, metric, **parameters)
    index.remove([0, 7, 29])
    index.save(tmp_path / "index")
    for restored in fk.Index.load(tmp_path / "index", mmap=mmap), pickle.loads(pickle.dumps(index)):
        assert_same(restored.query(rows, 4), index.query(rows, 4))
        assert restored.add(rows[0]).tolist() == [30]


def test_the_file_is_a_plain_npz_at_exactly_the_path_given(saved):
    assert os.listdir(saved.parent) == ["index"]
    with np.load(saved, allow_pickle=False) as members:
        assert_same((members["rows"], members["ids"]), (X, np.arange(30)))
        assert json.loads(members["header.json"])["version"] == 1


def test_column_names_are_kept(tmp_path):
    frame = pd.DataFrame(X, columns=["x", "y"])
    fk.Index(frame).save(tmp_path / "index")
    with pytest.raises(ValueError, match="another order"):
        fk.Index.load(tmp_path / "index").query(frame[["y", "x"]])


@pytest.mark.parametrize("mmap", [False, True])
def test_a_version_1_file_still_opens(mmap):
    """It holds the float32 rows [i, 2i] for i in 0 to 5, less ids 1 and 5, under Manhattan with weights [1, 10]."""
    index = fk.Index.load(VERSION_1, mmap=mmap)
    assert_same(index.query([0.0, 0.0], 4), (np.array([[0.0, 42, 63, 84]]), np.array([[0, 2, 3, 4]])))
    assert index.add([0.0, 0.0]).tolist() == [6]


@posix_only
def test_a_mapped_index_can_be_saved_over_its_own_file(saved):
    index = fk.Index.load(saved, mmap=True)
    index.remove(3)
    index.save(saved)
    assert_same(fk.Index.load(saved).query(X), index.query(X))


@posix_only
def test_saving_keeps_a_files_permissions_and_follows_a_link(saved):
    saved.chmod(0o600)
    link = saved.with_name("link")
    link.symlink_to(saved)
    fk.Index(X[:5]).save(link)
    assert (len(fk.Index.load(saved)), saved.stat().st_mode & 0o777, link.is_symlink()) == (5, 0o600, True)


@posix_only
def test_a_killed_save_leaves_the_earlier_file_whole(saved):
    before = saved.read_bytes()
    program = """
        import resource, signal
        index = fk.Index(np.zeros((100_000, 8), np.uint8))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Ends the process inside the write that passes the limit.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
        index.save(sys.argv[1])
    """
    output_of(start_python(program, saved), status=-signal.SIGXFSZ)
    assert saved.read_bytes() == before


@posix_only
def test_a_full_disk_leaves_the_earlier_file_whole_and_no_litter(saved):
    before = saved.read_bytes()
    program = """
        import resource
        index = fk.Index(np.zeros((100_000, 8), np.uint8))
        for room in 1_000_000, 100, 0:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
            try:
                index.save(sys.argv[1])
            except OSError:
                print("refused")
    """
    assert run_python(program, saved).split() == ["refused"] * 3
    assert (saved.read_bytes(), os.listdir(saved.parent)) == (before, ["index"])


def test_errors_of_the_file_system_name_the_path_given(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        fk.Index.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="my-index"):
        fk.Index(X).save(tmp_path / "absent" / "my-index")


def test_a_function_is_not_saved(tmp_path):
    with pytest.raises(TypeError, match="pickle"):
        fk.Index(X, lambda u, v: 0.0).save(tmp_path / "index")


def test_every_truncation_is_refused(tmp_path):
    whole = VERSION_1.read_bytes()
    for length in range(len(whole)):
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"cannot load .*cut"):
            fk.Index.load(tmp_path / "cut")


@pytest.mark.parametrize("mmap", [False, True])
def test_a_changed_byte_is_refused_or_changes_no_answer(tmp_path, mmap):
    whole, refusals = VERSION_1.read_bytes(), 0
    expected = fk.Index.load(VERSION_1).query(X, 4)
    for at in range(len(whole)):
        path = tmp_path / str(at)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            index = fk.Index.load(path, mmap=mmap)
        except ValueError as error:
            refusals += "cannot load" in str(error)
        else:
            assert_same(index.query(X, 4), expected, at)
    assert refusals > len(whole) / 2


def rewrite(path, header=(), **arrays):
    """Replace parts of a saved index, keeping the ZIP file itself sound."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["header.json"] = json.dumps(json.loads(members["header.json"]) | dict(header))
    for name, array in arrays.items():
        np.save(stream := io.BytesIO(), array)
        members[f"{name}.npy"] = stream.getvalue()
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("mmap", [False, True])
def test_a_file_that_another_program_wrote_to_the_format_opens(saved, mmap):
    rewrite(saved, {"next_id": 90}, rows=X.astype(">f8"), ids=3 * np.arange(30))
    distances, indices = fk.knn(X, X)
    assert_same(fk.Index.load(saved, mmap=mmap).query(X), (distances, 3 * indices))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"header": {"version": 2}}, "version 2.*upgrade"),
        ({"header": {"format": "other"}}, "not a fastknn index"),
        ({"header": {"next_id": 29}}, "ids"),
        ({"header": {"next_id": "30"}}, "next id"),
        ({"header": {"metric": "user"}}, "metric"),
        ({"header": {"metric": "packed_hamming"}}, "uint8"),
        ({"header": {"metric": "packed_euclidean"}}, "packed"),
        ({"header": {"metric": "mahalanobis"}}, "shape"),
        ({"header": {"metric": "seuclidean"}}, "V"),
        ({"header": {"metric": "minkowski", "p": -1}}, "p must"),
        ({"header": {"metric": "haversine"}, "rows": X[:, :1].copy()}, "2 columns"),
        ({"header": {"algorithm": "other"}}, "algorithm"),
        ({"header": {"columns": ["x"]}}, "column names"),
        ({"ids": np.arange(29)}, "ids"),
        ({"ids": np.arange(30) - 1}, "ids"),
        ({"ids": np.zeros(30, np.int64)}, "ids"),
        ({"ids": np.arange(30.0)}, "ids"),
        ({"weights": np.ones(1)}, "one value for each column"),
        ({"weights": -np.ones(2)}, "negative"),
        ({"rows": X * np.nan}, "NaN"),
        ({"rows": X.ravel()}, "rows.npy"),
        ({"rows": X[:, :0]}, "rows"),
        ({"rows": X.astype(object)}, "rows.npy"),
        ({"rows": np.asfortranarray(X)}, "rows.npy"),
    ],
)
def test_contents_that_do_not_fit_together_are_refused(saved, changes, message):
    rewrite(saved, **changes)
    with pytest.raises(ValueError, match=f"cannot load .*index: .*{message}"):
        fk.Index.load(saved)


@pytest.mark.parametrize("write", [np.save, np.savez, lambda file, rows: pickle.dump(fk.Index(rows), file)])
def test_foreign_files_are_refused(tmp_path, write):
    with open(tmp_path / "foreign", "wb") as file:
        write(file, X)
    with pytest.raises(ValueError, match=r"not an? (fastknn )?index"):
        fk.Index.load(tmp_path / "foreign")


def test_files_and_pickles_open_on_another_cpu_target(saved):
    index = fk.Index(X)
    expected = index.query(X, 3)
    saved.with_name("pickle").write_bytes(pickle.dumps(index))
    program = """
        import pathlib, pickle
        path = pathlib.Path(sys.argv[1])
        for index in fk.Index.load(path), pickle.loads(path.with_name("pickle").read_bytes()):
            print([part.tolist() for part in index.query(k=3, include_self=True)])
    """
    printed = run_python(program, saved, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    assert printed.splitlines() == [str([part.tolist() for part in expected])] * 2
