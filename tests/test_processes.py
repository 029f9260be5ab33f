"""Life in a server or a long job: forks, pools, thread limits, Ctrl-C and memory caps.

Each test runs in an interpreter of its own, since a failure would hang or abort it.
"""

import contextlib
import functools
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearkin
from nearkin import KNeighborsClassifier, NearestNeighbors, _core

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
several_cores = pytest.mark.skipif(_core.thread_count() < 2, reason="needs two cores")

rng = np.random.default_rng(0)
# Enough work to occupy every core.
X, y, QUERIES = rng.random((5000, 20)), rng.integers(0, 9, 5000), rng.random((3000, 20))


def alone(test):
    @functools.wraps(test)
    def in_a_new_interpreter(**params):
        script = (
            f"import sys; sys.path.append({str(Path(__file__).parent)!r}); "
            f"import test_processes; test_processes.{test.__name__}.__wrapped__(**{params})"
        )
        subprocess.run([sys.executable, "-c", script], check=True, timeout=120)

    return in_a_new_interpreter


def threads_started():
    """The caller's thread, and the helpers that this process has started so far."""
    names = [file.read_text() for file in Path("/proc/self/task").glob("*/comm")]
    return 1 + sum(name.startswith("nearkin") for name in names)


def answer(model):
    return model.predict(QUERIES), threads_started()


def memory(field):
    line = next(s for s in Path("/proc/self/status").read_text().splitlines() if field in s)
    return int(line.split()[1]) * 1024


@several_cores
@alone
def test_a_child_forked_during_queries_and_appends_uses_several_cores():
    model, growing, stop = KNeighborsClassifier().fit(X, y), NearestNeighbors(), threading.Event()
    expected = model.predict(QUERIES)

    def work():
        while not stop.is_set():
            model.predict(QUERIES)
            assert growing.fit(X).plan_

    def child():
        predicted, threads = answer(model)
        assert_array_equal(predicted, expected)
        assert threads > 1
        assert growing.partial_fit(X).kneighbors(X)[1][:, 0].tolist() == list(range(len(X)))

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        children = [multiprocessing.get_context("fork").Process(target=child) for _ in range(8)]
        for process in children:
            process.start()
            process.join()
        stop.set()
        working.result()
    assert [process.exitcode for process in children] == [0] * 8


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@alone
def test_multiprocessing(method):
    model = KNeighborsClassifier().fit(X, y)
    expected = model.predict(QUERIES)
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert_array_equal(pool.map(model.predict, [QUERIES] * 3), [expected] * 3)


@pytest.mark.parametrize("backend", ["loky", "threading"])
@alone
def test_joblib_does_not_oversubscribe(backend):
    from joblib import Parallel, delayed

    model, cores = KNeighborsClassifier(n_jobs=1).fit(X, y), _core.thread_count()
    expected = model.predict(QUERIES)
    model.set_params(n_jobs=None)
    results = Parallel(max(cores, 2), backend)(delayed(answer)(model) for _ in range(8))
    for predicted, threads in results:
        assert_array_equal(predicted, expected)
        assert threads <= (1 if backend == "loky" else cores**2)


@several_cores
@pytest.mark.parametrize("way", ["n_jobs", "affinity", "threadpoolctl"])
@alone
def test_a_limit_of_one_thread_holds_and_can_be_lifted(way):
    model, cores = KNeighborsClassifier(), os.sched_getaffinity(0)
    with contextlib.ExitStack() as undo:
        if way == "n_jobs":
            undo.callback(model.set_params(n_jobs=1).set_params, n_jobs=None)
        elif way == "affinity":
            os.sched_setaffinity(0, {min(cores)})
            undo.callback(os.sched_setaffinity, 0, cores)
        else:
            from threadpoolctl import threadpool_limits

            undo.enter_context(threadpool_limits(1))
        # A thread notices a new affinity only after a moment, and a new thread at once.
        with ThreadPoolExecutor() as pool:
            expected, threads = pool.submit(lambda: answer(model.fit(X, y))).result()
        assert threads == 1
    with ThreadPoolExecutor() as pool:
        predicted, threads = pool.submit(answer, model).result()
    assert_array_equal(predicted, expected)
    assert threads > 1


@several_cores
@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "RAYON_NUM_THREADS"])
def test_the_environment_limits_threads_unless_n_jobs_names_a_number(variable, monkeypatch):
    monkeypatch.setenv(variable, "1")
    one_thread_until_two_are_asked_for()


@alone
def one_thread_until_two_are_asked_for():
    model = KNeighborsClassifier().fit(X, y)
    assert answer(model)[1] == 1
    assert answer(model.set_params(n_jobs=2))[1] == 2


@several_cores
@alone
def test_a_limit_set_after_the_import_is_for_child_processes():
    os.environ["OMP_NUM_THREADS"] = "1"  # As a local Dask cluster does.
    model = KNeighborsClassifier().fit(X, y)
    assert answer(model)[1] > 1
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(answer, [model])[1] == 1


@pytest.mark.parametrize("first", ["nearkin", "threadpoolctl"])
def test_threadpoolctl_lists_us_whichever_is_imported_first(first):
    script = f"""
import sys, {first}
assert not {{"nearkin", "threadpoolctl"}} <= set(sys.modules)
import nearkin, threadpoolctl
with threadpoolctl.threadpool_limits(1, user_api="nearkin"):
    (ours,) = [lib for lib in threadpoolctl.threadpool_info() if lib["user_api"] == "nearkin"]
assert (ours["num_threads"], ours["version"]) == (1, nearkin.__version__)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@alone
def test_threads_see_whole_models_during_partial_fit():
    # Each batch is nearer to the query than all before it, and its class sorts before theirs.
    def append(step):
        return model.partial_fit(np.full((3, 2), step), [f"{step:03}"] * 3)

    def ask():
        seen = []
        while not stop.is_set():
            seen.append(model.predict(np.zeros((1, 2)))[0])
            assert model.predict_proba(np.zeros((1, 2)))[0, 0] == 1
            why = model.explain([[0, 0]])
            step = int(why.prediction[0])
            assert why.row.tolist() == [3 * (300 - step) + i for i in range(3)]
            assert why.distance.tolist() == [2 * step] * 3
        return seen

    sys.setswitchinterval(1e-5)
    model, stop = KNeighborsClassifier(3, p=1), threading.Event()
    append(300)
    with ThreadPoolExecutor(8) as pool:
        askers = [pool.submit(ask) for _ in range(8)]
        for step in range(299, 0, -1):
            append(step)
        stop.set()
    histories = [asker.result() for asker in askers]
    assert all(seen == sorted(seen, reverse=True) for seen in histories)
    assert len(set().union(*histories)) > 1


@alone
def test_ctrl_c_stops_queries_and_grids():
    # Each of these would take many minutes.
    rows, labels = np.tile(X, (100, 1)), np.tile(y, 100)
    model = KNeighborsClassifier(metric="canberra").fit(rows, labels)
    expected = model.predict(QUERIES[:3])
    for call in (
        lambda: model.predict(rows),
        model.kneighbors,
        lambda: NearestNeighbors(metric="canberra").fit(rows).radius_neighbors(rows, 0.1),
        lambda: nearkin.GridSearchCV(model, {"n_neighbors": [1, 3]}).fit(rows, labels),
    ):
        with pytest.raises(KeyboardInterrupt):
            signal.signal(signal.SIGINT, signal.default_int_handler)
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            call()
        assert_array_equal(model.predict(QUERIES[:3]), expected)


@alone
def test_a_tree_looks_up_in_the_middle_of_a_query():
    # One leaf and slow powers: the first query alone outlasts the pause between two reports.
    rows = rng.integers(256, size=(50_000, 500), dtype=np.uint8)
    model = NearestNeighbors(algorithm="kd_tree", leaf_size=len(rows), p=1.5, n_jobs=1).fit(rows)
    answered = []
    model.kneighbors(rows[:1] + 0.5, len(rows), progress=answered.append)
    assert answered.count(0) > 1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@alone
def test_ctrl_c_stops_a_fit_and_keeps_the_earlier_model(method):
    places = set()

    def interrupt(_, frame):
        # Python runs a handler twice at one instruction only if native code asks it to.
        place = frame.f_code, frame.f_lasti
        if place in places and frame.f_code.co_name in ("build_searcher", "appended"):
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt
        places.add(place)

    model = NearestNeighbors(algorithm="kd_tree", n_jobs=1).fit(X[:, :4])
    expected, rows = model.kneighbors(QUERIES[:9, :4]), rng.random((6_000_000, 4))
    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(rows)
    assert_array_equal(model.kneighbors(QUERIES[:9, :4]), expected)


@alone
def test_an_error_in_a_progress_function_stops_the_call():
    def give_up(done):
        raise TimeoutError(done)

    rows = np.tile(X, (100, 1))
    with pytest.raises(TimeoutError) as caught:
        NearestNeighbors(metric="canberra").fit(rows).kneighbors(progress=give_up)
    assert 0 <= caught.value.args[0] < len(rows)


@contextlib.contextmanager
def memory_cap(spare):
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + spare, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


@alone
def test_too_large_a_k_radius_or_table_is_a_memory_error():
    rows = rng.random((100_000, 3))
    model = NearestNeighbors().fit(rows)
    expected = model.kneighbors(rows[:9])
    for call in (
        lambda: model.kneighbors(rows, 50_000),
        lambda: model.radius_neighbors(rows, 9),
        lambda: model.fit(np.broadcast_to(rows[0], (30_000_000, 3))),
        lambda: model.partial_fit(np.broadcast_to(rows[0], (30_000_000, 3))),
    ):
        with pytest.raises(MemoryError), memory_cap(50_000_000):
            call()
        assert_array_equal(model.kneighbors(rows[:9]), expected)


@pytest.mark.parametrize(("features", "metric"), [(3, "l2"), (40, "cosine"), (40, "canberra")])
@alone
def test_no_memory_cap_aborts_the_interpreter(features, metric):
    rows = rng.random((2_000_000 // features, features))
    for megabytes in range(2, 1000, 3):
        with contextlib.suppress(MemoryError), memory_cap(megabytes * 1_000_000):
            model = NearestNeighbors(metric=metric).fit(rows)
            found = model.plan_ and model.kneighbors(rows[:200], 1000)[1]
            break
    assert megabytes > 2
    assert found[:, 0].tolist() == list(range(200))


@alone
def test_an_allocation_that_leaves_no_room_for_small_ones_is_a_memory_error():
    rows = rng.random((100_000, 50))
    model = NearestNeighbors(n_jobs=1)
    with pytest.raises(MemoryError), memory_cap(rows.nbytes + 1_000_000):
        model.fit(rows)
    with memory_cap(rows.nbytes + 10_000_000):
        model.fit(rows)


@alone
def test_calls_leak_nothing():
    rows, labels, spoiled = X[:40, :3], y[:40], np.full((1, 3), np.nan)
    model, search = KNeighborsClassifier(), NearestNeighbors().fit(rows)

    def use(times):
        for _ in range(times):
            model.fit(rows, labels).partial_fit(rows, labels).predict_proba(rows[:1])
            search.kneighbors(rows[:1], progress=int)
            search.radius_neighbors(rows[:1])
            with contextlib.suppress(ValueError):
                model.predict(spoiled)
        gc.collect()
        return np.array([memory("VmRSS"), sys.getallocatedblocks(), sys.getrefcount(spoiled)])

    # A leak grows in every round, whereas the allocators' own pools level off.
    grown, objects, references = np.diff([use(1000) for _ in range(6)], axis=0).min(axis=0)
    assert (grown < 16_000, objects < 200, references) == (True, True, 0)
