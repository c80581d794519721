"""`ls`, `cp` and `rm` on local files."""

import os
import pty
import signal
import subprocess
import time

import pytest
from support import HEADRACE, command, command_json, tree_of, wait_until, write_tree

TREE = {"a.txt": b"1", ".hidden": b"22", "sub/b.txt": b"333", "sub/deep/c.md": b""}


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_tree(tmp_path / "src", TREE)


def lines(*arguments):
    return command(*arguments).stdout.splitlines()


def test_ls(source):
    (source / "evil\x1b[2J\n").write_bytes(b"")
    (source / "loop").symlink_to("loop")
    shown = lines("ls", "src")
    assert (shown[:2], shown[3:], "\x1b" in shown[2]) == (
        [".hidden", "a.txt"],
        ["loop", "sub/"],
        False,
    )
    assert lines("ls", "-r", "src/sub") == ["b.txt", "deep/c.md"]
    assert lines("ls", "src/**/*.txt") == ["a.txt", "sub/b.txt"]
    assert lines("ls", "-l", "src/sub/b.txt")[0].split()[1:] == ["3", "b.txt"]
    assert [(e["place"], e["type"]) for e in command_json("ls", "src/sub")] == [
        (str(source / "sub/b.txt"), "file"),
        (str(source / "sub/deep"), "folder"),
    ]
    done = command("ls", "none", "src/a.txt", status=1)
    assert (done.stdout, "none: no such file" in done.stderr) == (f"{source}/a.txt\n", True)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-r src out/x", {f"x/{name}" for name in TREE}),
        ("-r src/ out/", set(TREE)),
        ("src/a.txt out/new", {"new"}),
        ("src/a.txt out/new/", {"new/a.txt"}),
        ("src/a.txt out", {"a.txt"}),
        ("-r src/a.txt src/sub out/x", {"x/a.txt", "x/sub/b.txt", "x/sub/deep/c.md"}),
        ("src/**/*.txt out/x", {"x/a.txt", "x/sub/b.txt"}),
        ("**/b.txt out", {"src/sub/b.txt"}),
        ("-r src/s* out", {"sub/b.txt", "sub/deep/c.md"}),
    ],
)
def test_where_cp_puts_things_however_often_it_runs(tmp_path, arguments, expected):
    (out := tmp_path / "out").mkdir()
    planned = command_json("cp", "--dry-run", *arguments.split())["files"]
    assert {os.path.relpath(file["destination"], out) for file in planned} == expected
    assert list(out.iterdir()) == []
    for copied in len(expected), 0:
        assert command_json("cp", *arguments.split())["copied"] == copied
        assert set(tree_of(out)) == expected


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ("src", 2, "a source and a destination"),
        ("-r src src/sub/new", 2, "into itself"),
        ("-r src alias/new", 2, "into itself"),
        ("src/a.txt alias", 2, "onto itself"),
        ("src/a.txt other/a.txt out", 2, "more than one source"),
        ("-r src out --bandwidth 0", 2, "above 0"),
        ("-r src out -j 0", 2, "from 1 to"),
        ("src out", 1, "-r copies"),
        ("none out", 1, "no such file"),
        ("-r src other/a.txt", 1, "need a folder"),
        ("src/a.txt pipe", 1, "not replaced"),
    ],
)
def test_what_cp_refuses(tmp_path, source, arguments, status, complaint):
    (tmp_path / "alias").symlink_to("src")
    os.mkfifo(tmp_path / "pipe")
    write_tree(tmp_path / "other", {"a.txt": b"other"})
    assert complaint in command("cp", *arguments.split(), status=status).stderr
    assert (tree_of(source), (tmp_path / "out").exists()) == (TREE, False)


def test_cp_into_the_parent_spares_its_own_source(source):
    write_tree(source, {"sub/sub/b.txt": b"other"})
    assert "overlap" in command("cp", "-r", "src/sub", "src", status=1).stderr
    assert (source / "sub/b.txt").read_bytes() == (source / "b.txt").read_bytes() == b"333"


def test_links_special_files_and_empty_folders(tmp_path, source):
    (source / "empty").mkdir()
    os.mkfifo(source / "pipe")
    links = {"file": "a.txt", "folder": "sub/deep", "broken": "none", "up": ".", "out": "../out"}
    for name, target in links.items():
        (source / name).symlink_to(target)
    summary = command_json("cp", "-r", "src", "out", status=1)
    assert (summary["failed"], summary["ignored"]) == (3, 1)
    assert tree_of(tmp_path / "out") == TREE | {"file": b"1", "folder/c.md": b""}
    assert (tmp_path / "out/empty").is_dir()


def test_the_bandwidth_is_a_limit_on_all_files_together(tmp_path):
    write_tree(tmp_path / "big", {str(i): bytes(250_000) for i in range(8)})
    ours, theirs = pty.openpty()
    start = time.monotonic()
    subprocess.run(
        [HEADRACE, "cp", "-r", "big", "out", "--bandwidth", "2MB/s"], stderr=theirs, check=True
    )
    assert time.monotonic() - start >= 1
    assert b"Copying [" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_copy_goes_on_and_leaves_nothing_behind(tmp_path, source, ending):
    write_tree(source, {"z": os.urandom(3_000_000), "manifest.json": b"{}"})
    out = tmp_path / "out"
    arguments = "cp", "-r", "src", "out", "-j", "1"
    with subprocess.Popen([HEADRACE, *arguments, "--bandwidth", "100k"]) as process:
        wait_until(lambda: (out / "sub/deep/c.md").exists() and any(out.glob(".*-tmp")))
        process.send_signal(ending)
    assert process.returncode == -ending
    assert any(out.glob(".*-tmp")) == (ending == signal.SIGKILL)
    summary = command_json(*arguments)
    assert (summary["copied"], summary["skipped"]) == (2, len(TREE))
    assert tree_of(out) == tree_of(source)


def test_a_second_copy_does_not_break_a_live_one(tmp_path, source):
    write_tree(source, {"z": os.urandom(1_000_000)})
    with subprocess.Popen([HEADRACE, "cp", "-r", "src", "out", "--bandwidth", "1M"]) as slow:
        wait_until(lambda: any(tmp_path.glob("out/.*-tmp")))
        command("cp", "-r", "src", "out")
    assert (slow.returncode, tree_of(tmp_path / "out")) == (0, tree_of(source))


def test_rm(tmp_path, source):
    assert "-r removes" in command("rm", "src", status=1).stderr
    assert "not a folder" in command("rm", "-r", "src/a.txt/", status=1).stderr
    assert len(lines("rm", "-r", "--dry-run", "src")) == len(TREE)
    assert tree_of(source) == TREE
    assert command_json("rm", "none", "src/**/*.txt", status=1)["removed"] == 2
    write_tree(source, {"sub/.dead.headrace-tmp": b""})
    assert command_json("rm", "-rf", "none", "src", "src/sub")["removed"] == 2
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("place", ["tree", "tree/link", "tree/link/", "tree/**", "tree/*/*"])
def test_rm_never_follows_a_link(tmp_path, source, place):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/link").symlink_to(source)
    is_refused = place.endswith(("link/", "*/*"))
    command("rm", "-r", place, status=int(is_refused))
    assert (tree_of(source), (tmp_path / "tree/link").is_symlink()) == (TREE, is_refused)


@pytest.mark.parametrize("place", ["src/sub", "src", "s*", "src/sub/deep/."])
def test_rm_spares_the_home_folder_and_then_removes_nothing(source, monkeypatch, place):
    monkeypatch.setenv("HOME", str(source / "sub"))
    assert "never removed" in command("rm", "-rf", "src/a.txt", place, status=2).stderr
    assert tree_of(source) == TREE
