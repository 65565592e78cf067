import subprocess
import sys
import threading

import pytest

from loco.layout import threads

BLOCKS, LARGE = [(slice(n, n + 1),) for n in range(101)], 1 << 30


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", lambda: 64)


def test_four_threads_move_each_block_once_and_end():
    moved, movers, meeting = [], set(), threading.Barrier(4, timeout=60)

    def move(block):
        if threading.current_thread() not in movers:
            movers.add(threading.current_thread())
            meeting.wait()
        moved.append(block)

    threads.share_out(move, BLOCKS, LARGE)
    assert sorted(moved) == BLOCKS
    assert [mover for mover in movers if mover.is_alive()] == [threading.current_thread()]


@pytest.mark.parametrize(("cores", "nbytes"), [(1, LARGE), (64, (1 << 24) - 1)])
def test_one_core_or_a_small_copy_starts_no_thread(monkeypatch, cores, nbytes):
    monkeypatch.setattr(threads, "_usable_cores", lambda: cores)
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a thread started"))
    moved = []
    threads.share_out(moved.append, BLOCKS, nbytes)
    assert moved == BLOCKS


def test_a_failure_in_another_thread_reaches_the_caller():
    caller, failed = threading.current_thread(), threading.Event()

    def move(_):
        if threading.current_thread() is not caller:
            failed.set()
            raise MemoryError
        failed.wait(60)

    with pytest.raises(MemoryError):
        threads.share_out(move, BLOCKS, LARGE)


def test_the_caller_moves_everything_if_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    moved = []
    threads.share_out(moved.append, BLOCKS, LARGE)
    assert sorted(moved) == BLOCKS


def test_a_large_transfer_works_while_python_exits():
    program = """
import atexit, numpy, loco.layout
matrix = numpy.arange(2100 * 2101, dtype="u4").reshape(2100, 2101)
atexit.register(lambda: print((loco.layout.transfer(matrix, "HW", "WH") == matrix.T).all()))
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert (run.stdout, run.stderr) == ("True\n", "")
