"""Whatever holds the numbers, the answer is that for a clean array; anything else is refused by name."""

import decimal
import fractions

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import DTYPES, EXACTLY, Plan, R, assert_same, budgeted

import fastknn as fk

CLEAN = R(0).integers(0, 100, (70, 5)) * 1.0


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def tensor(array, dtype="float64"):
    torch = pytest.importorskip("torch")
    return torch.tensor(array, dtype=getattr(torch, dtype), requires_grad=True)


def polars_frame(array):
    polars = pytest.importorskip("polars")
    return polars.DataFrame(array, orient="row").cast({"column_0": polars.UInt8})


HOLDERS = {
    "list": np.ndarray.tolist,
    "tuple of arrays": tuple,
    "Fortran order": np.asfortranarray,
    "strided": lambda array: np.repeat(np.repeat(array, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda array: read_only(array.astype(">f8")),
    "read-only": read_only,
    "misaligned": misaligned,
    "long double": lambda array: array.astype(np.longdouble),
    "objects": lambda array: array.astype(object),
    "decimals": np.frompyfunc(decimal.Decimal, 1, 1),
    "fractions": np.frompyfunc(fractions.Fraction, 1, 1),
    "nothing masked": np.ma.array,
    "matrix": lambda array: array.view(np.matrix),
    "memoryview": memoryview,
    "pandas": pd.DataFrame,
    "pandas, mixed": lambda array: pd.DataFrame(array).astype({0: "u1", 1: "f4", 2: "Int64", 3: "category"}),
    "pandas, nullable": lambda array: pd.DataFrame(array).astype("Float64"),
    "pandas, sparse": lambda array: pd.DataFrame(array).astype(pd.SparseDtype(float, 0)),
    "pandas, a vector in each cell": lambda array: pd.Series(list(array)),
    "polars": polars_frame,
    "torch": tensor,
}


def searches(X, queries):
    answers = []
    for plan in EXACTLY, Plan(), Plan("tree"):
        with plan.forced():
            answers += [*fk.knn(X, queries, 3), *fk.Index(X).query(queries, 3), *fk.knn(X, k=2)]
    return answers


def everything(X, queries):
    labels = np.arange(70) % 3
    clustered = *fk.kmeans(X, 4, random_state=0), fk.silhouette_samples(X, labels)
    matrices = fk.cdist(X, queries), fk.pdist(X, "cosine"), fk.pairwise_distances(queries, X)
    return *searches(X, queries), *matrices, *fk.topk(X, 2, axis=0), *clustered, fk.knn_classify(X, labels, queries)


@pytest.mark.parametrize("holder", HOLDERS)
def test_any_holder_gives_the_answers_of_a_clean_array(holder):
    rows, queries = CLEAN.copy(), CLEAN[:9] + 1
    assert_same(everything(HOLDERS[holder](rows), HOLDERS[holder](queries)), everything(CLEAN, CLEAN[:9] + 1))
    assert_same((rows, queries), (CLEAN, CLEAN[:9] + 1))


@pytest.mark.kernel
@pytest.mark.parametrize("dtype", budgeted(["f2", "i1", "u4", "u8", "?", ">i2"], [*DTYPES, ">i2", ">f2", ">f4"]))
def test_any_dtype_gives_the_answers_of_float64(dtype):
    dtype = np.dtype(dtype)
    X = R(0).integers(0, 256, (70, 5 * dtype.itemsize), np.uint8).view(dtype) if dtype.kind in "iu" else CLEAN % 7
    X = X.astype(dtype)
    assert_same(searches(X, X[:9]), searches(X.astype(float), X[:9].astype(float)))


def test_a_bool_is_one_whatever_byte_holds_it():
    X = np.uint8([[0, 255], [2, 1]]).view(bool)
    assert fk.pdist(X) == 1


def test_bfloat16_tensors():
    assert_same(fk.knn(tensor(CLEAN, "bfloat16")), fk.knn(CLEAN))


def test_one_query_may_be_a_vector():
    for query in CLEAN[3], CLEAN[3].tolist(), pd.Series(CLEAN[3]):
        assert_same(fk.knn(CLEAN, query), fk.knn(CLEAN, CLEAN[3:4]))


def test_no_queries_give_empty_answers():
    empty = np.empty((0, 5)), np.empty((0, 5), np.int64)
    assert_same(fk.knn(CLEAN, CLEAN[:0]), empty)
    assert_same(fk.Index(CLEAN).query(CLEAN[:0]), empty)
    assert [len(part) for part in fk.Index(CLEAN).query_radius(CLEAN[:0], 1)] == [0, 0]


def test_columns_in_another_order_are_refused():
    frame = pd.DataFrame(CLEAN, columns=list("abcde"))
    for call in fk.knn, fk.cdist, lambda X, queries: fk.Index(X).query(queries):
        with pytest.raises(ValueError, match="another order"):
            call(frame, frame[list("edcba")])


REFUSED = {
    "text": ([["a", "b"]], TypeError, "text"),
    "text column": (pd.DataFrame({"x": [1], "town": ["Ely"]}), TypeError, "text.*'town'"),
    "date column": (pd.DataFrame({"x": [1], "day": [pd.Timestamp(0)]}), TypeError, "dates.*'day'"),
    "dates": (np.zeros((1, 2), "M8[s]"), TypeError, "datetime64"),
    "complex": (np.ones((1, 2), complex), TypeError, "complex"),
    "complex object": (np.array([[1, np.complex64(1j)]], object), ValueError, "not a real number"),
    "too large": ([[1, 10**400]], ValueError, "too large"),
    "None": ([[1, None]], ValueError, r"None at position \(0, 1\)"),
    "NA": (pd.DataFrame({"x": [1], "y": pd.array([None], "Int64")}), ValueError, "NaN in row 0, column 1"),
    "masked": (np.ma.masked_equal([[1, 2]], 2), ValueError, "masked"),
    "masked row": ([np.ma.masked_equal([1, 2], 2)], ValueError, "masked"),
    "ragged": ([[1, 2], [3]], ValueError, "different lengths"),
    "sparse": (sparse.eye(2, format="csr"), TypeError, "toarray"),
    "3-D": (np.ones((2, 2, 2)), ValueError, "2-dimensional"),
    "scalar": (3.0, ValueError, "2-dimensional"),
    "no columns": (np.ones((2, 0)), ValueError, "columns"),
    "dict": ({"x": [1, 2]}, TypeError, "dict"),
    "generator": ((row for row in [[1, 2]]), TypeError, "generator"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_what_is_not_rows_of_numbers_is_refused_by_name(kind):
    given, error, cause = REFUSED[kind]
    for call in lambda: fk.knn(given, [0.0, 0.0], 1), lambda: fk.Index(given), lambda: fk.kmeans(given, 1):
        with pytest.raises(error, match=f"^X .*{cause}"):
            call()
    with pytest.raises(error, match=f"^queries .*{cause}"):
        fk.knn(np.eye(2), given, 1)


def test_polars_columns_that_are_not_numbers():
    polars = pytest.importorskip("polars")
    with pytest.raises(TypeError, match=r"text.*'town'"):
        fk.Index(polars.DataFrame({"x": [1], "town": ["Ely"]}))
    with pytest.raises(TypeError, match=r"dates.*'day'"):
        fk.Index(polars.DataFrame({"x": [1], "day": [1]}).cast({"day": polars.Date}))
    with pytest.raises(ValueError, match="NaN in row 1"):
        fk.Index(polars.DataFrame({"x": [1, None]}))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"queries": CLEAN[:, :4]}, ValueError, "queries has 4 columns and X has 5"),
        ({"X": CLEAN[:, 0]}, ValueError, r"reshape\(-1, 1\)"),
        ({"X": CLEAN[:0]}, ValueError, "0 rows"),
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 2.0}, TypeError, "k must be an integer"),
        ({"k": True}, TypeError, "k must be an integer"),
        ({"k": np.array([1, 2])}, TypeError, "k must be an integer"),
        ({"k": 70}, ValueError, "k <= 69"),
        ({"metric": "eucledian"}, ValueError, "eucledian.*euclidean"),
        ({"metric": None}, TypeError, "metric"),
        ({"algorithm": "hnsw"}, ValueError, "algorithm.*'tree'"),
        ({"p": 3}, TypeError, "'p'"),
        ({"metric": "minkowski", "p": 0}, ValueError, "p must"),
        ({"metric": "minkowski", "p": np.nan}, ValueError, "p must"),
        ({"metric": "minkowski", "p": "two"}, TypeError, "p must"),
        ({"w": [1, 1, 1, 1, np.nan]}, ValueError, "w must"),
        ({"metric": "seuclidean", "V": [1, 1, 0, 1, 1]}, ValueError, "column 2"),
        ({"metric": "mahalanobis", "VI": np.eye(4)}, ValueError, "VI must"),
        ({"metric": "mahalanobis", "VI": np.full((5, 5), np.nan)}, ValueError, "VI must"),
        ({"metric": "mahalanobis", "VI": -np.eye(5)}, ValueError, "VI must"),
        ({"metric": "mahalanobis", "X": CLEAN * [1, 1, 0, 1, 1]}, ValueError, "pass VI"),
        ({"metric": "haversine"}, ValueError, "2 columns"),
        ({"metric": "hamming", "packed": True}, TypeError, "uint8"),
    ],
)
def test_bad_arguments_of_a_search(options, error, message):
    with pytest.raises(error, match=message):
        fk.knn(**{"X": CLEAN} | options)


@pytest.mark.parametrize(
    "call",
    [fk.pdist, fk.pairwise_distances, fk.rbf_kernel, lambda X: fk.cdist(X, X), lambda X: fk.knn(X, X, len(X))],
)
def test_an_output_too_large_for_memory_is_refused_with_its_size(call):
    with pytest.raises(MemoryError, match=r"would take [\d,.]+ GiB"):
        call(np.broadcast_to(1.0, (10**7, 1)))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8", "i2", ">f4"])
@pytest.mark.parametrize("width", [3, 16, 37])
def test_large_column_major_input(dtype, width):
    clean = (np.random.default_rng(0).random((12_001, width)) * 1000).astype(dtype)
    for held in np.asfortranarray(clean), np.asfortranarray(np.vstack([clean[:5], clean], dtype=dtype))[5:]:
        np.testing.assert_array_equal(fk.topk(held, width), fk.topk(clean, width))


@pytest.mark.parametrize("dtype", ["<f4", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_the_first_bad_row_of_a_large_array_is_named(order, dtype):
    X = np.zeros((300_000, 9), dtype, order)
    X[299_999, 0], X[170_001, 8], X[250_000, 3] = np.nan, np.inf, np.nan
    with pytest.raises(ValueError, match="infinity in row 170001, column 8"):
        fk.Index(X, copy=False)
