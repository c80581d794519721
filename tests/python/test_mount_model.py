"""Seeded random operations through two mounts, against a plain directory."""

import ctypes
import hashlib
import mmap
import os
import random
import stat

import pytest
from support import command
from volume_fixtures import mounted, new_volume

pytest_plugins = ["volume_fixtures"]
SEEDS = 2 * int(os.environ.get("HEADRACE_TEST_SEEDS", "1"))
libc = ctypes.CDLL(None, use_errno=True)


def describe(path):
    status = os.lstat(path)
    facts = [status.st_mode, status.st_uid, status.st_gid]
    if stat.S_ISLNK(status.st_mode):
        return [*facts, status.st_nlink, path.readlink()]
    facts.append({key: os.getxattr(path, key) for key in os.listxattr(path)})
    if stat.S_ISDIR(status.st_mode):
        return [*facts, {one.name: describe(one) for one in path.iterdir()}]
    with path.open("rb") as file:
        return [*facts, status.st_nlink, status.st_size, hashlib.md5(file.read()).hexdigest()]


def any_operation(dice, model):
    """A function of the root, with all its choices made."""
    known = sorted(str(path.relative_to(model)) for path in model.rglob("*"))
    folders = ["", *(f"{path}/" for path in known if (model / path).is_dir())]

    def any_path():
        if known and dice.random() < 0.55:
            return dice.choice(known)
        return dice.choice(
            folders if dice.random() < 0.9 else [*folders, "a/", "b/"]
        ) + dice.choice("abcde")

    one, other = any_path(), any_path()
    offset = dice.randrange(dice.choice([100, 100_000, 3_000_000]))
    data = dice.randbytes(dice.randrange(1, dice.choice([10, 5000, 300_000])))
    mode, flag, key = dice.randrange(0o1000), dice.choice([0, 0, 1, 2]), f"user.{dice.choice('xy')}"

    def on_file(flags, action):
        def operation(root):
            descriptor = os.open(root / one, flags, 0o644)
            try:
                return action(descriptor, root)
            finally:
                os.close(descriptor)

        return operation

    def rename(root):
        # As `mv` does. The kernel cannot find, inside a rename, a folder that has been moved.
        for path in one, other:
            os.path.lexists(root / path)
        if libc.renameat2(-100, bytes(root / one), -100, bytes(root / other), flag):
            raise OSError(ctypes.get_errno(), "")

    def copy(descriptor, root):
        with (root / other).open("rb") as source:
            return os.copy_file_range(source.fileno(), descriptor, len(data), offset // 7, offset)

    def through_a_map(descriptor, _):
        os.ftruncate(descriptor, max(os.fstat(descriptor).st_size, offset + len(data)))
        with mmap.mmap(descriptor, 0) as mapped:
            mapped[offset : offset + len(data)] = data

    def unlinked(descriptor, root):
        (root / one).unlink()
        os.pwrite(descriptor, data, offset)
        return os.fstat(descriptor).st_nlink, os.pread(descriptor, 400_000, offset // 2)

    creating = os.O_RDWR | os.O_CREAT
    operations = {
        "write": on_file(creating, lambda file, _: os.pwrite(file, data, offset)),
        "replace": on_file(creating | os.O_TRUNC, lambda file, _: os.write(file, data)),
        "create": on_file(creating | os.O_EXCL, lambda file, _: os.write(file, data)),
        "append": on_file(os.O_WRONLY | os.O_APPEND, lambda file, _: os.write(file, data)),
        "read": on_file(os.O_RDONLY, lambda file, _: os.pread(file, len(data), offset)),
        "allocate": on_file(os.O_RDWR, lambda file, _: os.posix_fallocate(file, offset, 5000)),
        "copy": on_file(os.O_RDWR, copy),
        "map": on_file(os.O_RDWR, through_a_map),
        "unlinked": on_file(os.O_RDWR, unlinked),
        "truncate": lambda root: os.truncate(root / one, offset),
        "mkdir": lambda root: (root / one).mkdir(),
        "rmdir": lambda root: (root / one).rmdir(),
        "unlink": lambda root: (root / one).unlink(),
        "rename": rename,
        "link": lambda root: os.link(root / one, root / other, follow_symlinks=False),
        "symlink": lambda root: (root / one).symlink_to(other[-3:].lstrip("/")),
        "chmod": lambda root: (root / one).chmod(mode),
        "chown": lambda root: os.lchown(root / one, mode, flag),
        "setxattr": lambda root: os.setxattr(root / one, key, data[:100], flag),
        "removexattr": lambda root: os.removexattr(root / one, key),
        "describe": lambda root: describe(root / one),
    }
    name = dice.choice([*operations, "mkdir", "mkdir", "rename", "rename", "write"])
    return f"{name} {one} {other}", operations[name]


def outcome(operation, root):
    try:
        return "done", operation(root)
    except OSError as error:
        return "refused", error.errno


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("mounts", [1, 2])
def test_it_matches_a_plain_directory(volume_catalog, tmp_path, mounts, seed):
    name = new_volume(tmp_path / "pool")
    model, a, b = tmp_path / "model", tmp_path / "a", tmp_path / "b"
    model.mkdir(0o755)
    dice = random.Random(seed * 2 + mounts)
    # One mount caches for ever. Two that took turns within their caches' time could differ.
    ttl = f"--metadata-ttl={'1h' if mounts == 1 else 0}"
    done = 0
    with mounted(name, a, ttl), mounted(name, b, ttl):
        for step in range(700):
            label, operation = any_operation(dice, model)
            expected = outcome(operation, model)
            assert outcome(operation, dice.choice([a, b][:mounts])) == expected, (step, label)
            done += expected[0] == "done"
        assert describe(a) == describe(b) == describe(model)
    assert done > 200
    command("volume", "gc", name, "--grace=0", "--compact")
    command("volume", "check", name, "--data")
    with mounted(name, a):
        assert describe(a) == describe(model)
