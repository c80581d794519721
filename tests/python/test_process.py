"""The loader inside somebody's process: forks, signals, threads and exits."""

import json
import threading

from support import python, take

import headrace

START = """
import headrace, json, os, signal, sys, threading, time
loader = headrace.Loader(json.loads(sys.argv[1]), threads=3, prefetch=2)
"""


def test_a_forked_child_goes_on_by_itself_or_just_exits(recipe):
    script = """
for turn in range(60):
    held = next(loader)
    ours, theirs = os.pipe()
    if (child := os.fork()) == 0:
        if turn % 2:
            os.write(theirs, next(loader)["input_ids"].tobytes())
        del held, loader
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
    if turn % 2:
        assert os.read(ours, 1 << 16) == next(loader)["input_ids"].tobytes()
"""
    python(START + script, json.dumps(recipe))


def test_ctrl_c_interrupts_a_slow_batch_and_loses_nothing(recipe):
    script = """
def interrupt(*_):
    assert loader.state_dict()["step"] == 0  # As a handler that saves a checkpoint would.
    raise KeyboardInterrupt

signal.signal(signal.SIGALRM, interrupt)
signal.setitimer(signal.ITIMER_REAL, 0.01)
try:
    next(loader)
except KeyboardInterrupt:
    print(next(loader).step)
"""
    slow = recipe | {"global_batch": 1 << 18, "seq_len": 8}
    assert python(START + script, json.dumps(slow)).stdout == "0\n"


def test_the_interpreter_exits_cleanly_under_running_loaders(recipe):
    script = """
def consume(own):
    for _ in own:
        own.state_dict()

for _ in range(3):
    own = headrace.Loader(json.loads(sys.argv[1]))
    threading.Thread(target=consume, args=(own,), daemon=True).start()
batch = next(loader)
time.sleep(0.05)
"""
    for _ in range(10):
        assert python(START + script, json.dumps(recipe)).stderr == ""


def test_dropping_a_loader_frees_its_threads_and_files(recipe):
    script = """
count = lambda: [len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd")]
del loader
before = count()
for _ in range(20):
    batch = next(headrace.Loader(json.loads(sys.argv[1])))
time.sleep(0.1)
assert count() == before, (count(), before)
assert not {"torch", "pyarrow", "tokenizers"} & set(sys.modules)
"""
    python(START + script, json.dumps(recipe))


def test_threads_that_share_a_loader_get_each_batch_once(recipe):
    recipe["steps"] = 500
    loader, got = headrace.Loader(recipe), []
    threads = [threading.Thread(target=lambda: got.extend(loader)) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert take(iter(sorted(got, key=lambda batch: batch.step))) == take(headrace.Loader(recipe))
