"""The loader inside somebody's process: forks, signals, threads and exits."""

import json
import threading

from support import jsonl, python, random_texts, take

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


def test_ctrl_c_during_quick_batches_loses_none(recipe):
    script = """
signal.signal(signal.SIGALRM, signal.default_int_handler)
steps, lost = [], 0
for _ in range(30):
    steps.append(loader.step - 1)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.005)
        for batch in loader:
            steps.append(batch.step)
    except KeyboardInterrupt:
        lost += loader.step != steps[-1] + 1
print(lost)
"""
    # An interrupt may also land in the script's own loop, after it was handed a batch.
    assert int(python(START + script, json.dumps(recipe | {"global_batch": 8192})).stdout) <= 5


def test_the_interpreter_exits_cleanly_under_a_running_prepare(tmp_path, hub_file):
    script = """
import headrace, sys, threading
started = threading.Event()
options = {"tokenizer": sys.argv[2], "output": sys.argv[1] + ".out", "engine": "tokenizers"}
options["progress"] = lambda done, total: started.set()
threading.Thread(target=headrace.prepare, args=sys.argv[1:2], kwargs=options, daemon=True).start()
assert started.wait(60)
"""
    (tmp_path / "a.jsonl").write_bytes(jsonl(random_texts(1000, 1000, seed=1) * 40))
    assert python(script, tmp_path / "a.jsonl", hub_file("openai-community/gpt2")).stderr == ""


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
