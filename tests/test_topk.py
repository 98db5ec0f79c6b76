import naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DTYPES, Plan, R, assert_same, budgeted, kinds, make_rows, seeds, sizes, thread_counts

import fastknn as fk
from fastknn import _plan

pytestmark = pytest.mark.kernel


def with_specials(values, seed, share):
    if values.dtype.kind == "f":
        specials = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        specials = [0, 1] if values.dtype.kind == "b" else [np.iinfo(values.dtype).min, np.iinfo(values.dtype).max]
    chosen = R(seed).random(values.shape) < share
    values[chosen] = R(seed).choice(np.array(specials, values.dtype), chosen.sum())
    return values


@pytest.mark.parametrize("dtype", budgeted(["f4", "f8", "f2", "u1", "i8", "u8", "?"], DTYPES))
@given(
    data=st.data(),
    kind=kinds,
    seed=seeds,
    shape=st.tuples(st.sampled_from([1, 2, 17]), sizes(2049)) | st.just((1, 20_001)),
    share=st.sampled_from([0, 0.01, 0.5, 1]),
    order=st.sampled_from([0, 1, -1]),
    largest=st.booleans(),
    threads=thread_counts,
)
def test_the_best_come_first_and_ties_go_to_the_lower_index(
    dtype, data, kind, seed, shape, share, order, largest, threads
):
    a = with_specials(make_rows(kind, seed, *shape[::-1], dtype).T.copy(), seed, share)
    a = np.sort(a)[:, ::order] if order else a
    k = data.draw(st.integers(1, min(shape[1], 20)) | sizes(shape[1]) | st.just(shape[1]))
    expected = naive.topk(a, k, largest=largest)
    for inserts in False, True:
        with Plan(threads=threads).forced(), pytest.MonkeyPatch.context() as patch:
            patch.setattr(_plan, "inserts_top", lambda *shape, inserts=inserts: inserts)
            found = fk.topk(a, k, largest=largest)
        assert_same(found, expected)
        assert found[0].tobytes() == expected[0].tobytes()  # The signs of zero and NaN too.


@pytest.mark.parametrize("axis", [0, 1, 2, -1, -3])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda a: a.astype(">f8"), lambda a: a[::-1, ::2]])
def test_any_axis_of_any_layout(axis, layout):
    a = layout(np.round(R(0).normal(size=(5, 8, 19)) * 3))
    assert_same(fk.topk(a, 3, axis), naive.topk(a.astype("f8"), 3, axis))


def test_large_integers_are_not_rounded():
    assert fk.topk(np.array([2**62, 2**62 + 1, 2**62 - 1]), 2)[1].tolist() == [1, 0]


@pytest.mark.parametrize(("shape", "k"), [((3, 4), 0), ((0, 4), 2), ((3, 0), 0)])
def test_empty_answers_keep_their_shape(shape, k):
    assert_same(fk.topk(np.ones(shape), k), (np.empty((shape[0], k)), np.empty((shape[0], k), np.int64)))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1, 2], 3), ValueError, "k=3.* 2 values"),
        (([1, 2], -1), ValueError, "k must be at least 0"),
        (([1, 2], 1.0), TypeError, "k must be an integer"),
        (([1, 2], 1, 1), ValueError, "axis 1"),
        ((3.0, 1), ValueError, "axis"),
        (([1j, 2], 1), TypeError, "complex"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        fk.topk(*arguments)
