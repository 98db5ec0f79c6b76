"""What `device` does on any machine. test_gpu.py has what needs a GPU."""

import numpy as np
import pytest
from support import R, assert_same, run_python

import fastknn as fk

X = R(0).normal(size=(20, 3))
CALLS = {
    "knn": lambda device: fk.knn(X, device=device),
    "Index": lambda device: fk.Index(X, device=device).query(),
    "pairwise_distances": lambda device: [fk.pairwise_distances(X, device=device)],
    "kmeans": lambda device: fk.kmeans(X, 2, random_state=0, device=device),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("device", ["gpu", "cuda:", "mps", 0, None])
def test_an_unknown_device_is_refused(call, device):
    with pytest.raises(ValueError, match="device must be 'cpu' or 'cuda'"):
        call(device)


def test_a_gpu_that_is_absent_gets_a_clear_error():
    program = """
        X = np.eye(9)
        for call in fk.knn, fk.Index, fk.pairwise_distances, fk.kmeans:
            try:
                call(X, device="cuda")
            except (ImportError, RuntimeError) as error:
                print(error)
    """
    errors = run_python(program, CUDA_VISIBLE_DEVICES="").splitlines()
    assert len(errors) == 4
    assert all(error.startswith(("device='cuda' needs CuPy", "device='cuda' needs an NVIDIA GPU")) for error in errors)


def test_the_cpu_never_touches_cuda():
    program = """
        X = np.eye(9)
        fk.knn(X), fk.Index(X).query(), fk.pairwise_distances(X), fk.kmeans(X, 2)
        print([name for name in sys.modules if name.startswith(("cupy", "cuda", "numba.cuda", "fastknn._engine.gpu"))])
    """
    assert run_python(program) == "[]"


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_device_may_be_an_object_that_names_it(call):
    device = type("device", (), {"__str__": lambda self: "cpu"})()
    assert_same(map(np.asarray, call(device)), map(np.asarray, call("cpu")))
