"""Run clang-tidy on all of the project's C++, skipping what has passed with the same content."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent
_TIDY = Path(sys.executable).with_name("clang-tidy")
_PASSED = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "headrace-tidy"
_ONLY_GCC = "-Wno-restrict", "-Wno-maybe-uninitialized", "-Wno-stringop-"
_MODULES = _ROOT / "build/tidy"
_WITH_MODULES = (
    *("-fmodules", "-fno-implicit-module-maps"),
    *(f"-fmodule-map-file={_MODULES}/map", f"-fmodules-cache-path={_MODULES}"),
)


def _flags(command: str) -> list[str]:
    """A compile command's flags, less its files and what only GCC knows."""
    words = shlex.split(command)
    kept = words[1 : words.index("-o")]
    if "-include" in kept:
        at = kept.index("-include") + 1
        kept[at] = str(_as_module(Path(kept[at]).read_text()))
    return [flag for flag in kept if not flag.startswith(_ONLY_GCC)]


def _as_module(header: str) -> Path:
    """clang-tidy cannot read GCC's precompiled header, but it builds a module once by itself."""
    name = f"common_{hashlib.sha256(header.encode()).hexdigest()[:8]}"
    file = _MODULES / f"{name}.h"
    if not file.exists():
        file.write_text(header)
        with (_MODULES / "map").open("a") as text:
            text.write(f'module {name} [system] {{ header "{file.name}" export * }}\n')
    return file


def _key(file: Path, flags: list[str], version: bytes) -> str:
    """A digest of the file and all that it includes, wherever the checkout is."""
    rule = subprocess.check_output(["g++", *flags, "-M", file], text=True)
    digest = hashlib.sha256(version + " ".join(flags).replace(str(_ROOT), "").encode())
    for name in [*shlex.split(rule.replace("\\\n", ""))[1:], str(_ROOT / ".clang-tidy")]:
        digest.update(Path(name).read_bytes())
    return digest.hexdigest()


def _passes(file: Path, flags: list[str], version: bytes) -> bool:
    receipt = _PASSED / _key(file, flags, version)
    if not receipt.exists():
        modules = _WITH_MODULES if "-include" in flags else ()
        done = subprocess.run([_TIDY, "--quiet", file, "--", *flags, *modules], capture_output=True)
        if done.returncode != 0:
            print((done.stdout or done.stderr).decode(errors="replace"), flush=True)
            return False
        receipt.touch()
    return True


def main() -> None:
    shutil.rmtree(_MODULES, ignore_errors=True)
    _MODULES.mkdir(parents=True)
    commands = json.loads(Path(sys.argv[1], "compile_commands.json").read_text())
    flags = {Path(entry["file"]): _flags(entry["command"]) for entry in commands}
    files = sorted(
        f for top in ("src", "python", "bench", "tests") for f in _ROOT.glob(f"{top}/**/*.cc")
    )
    # The fuzz targets are in no ordinary build, and compile as the top library does.
    usual = flags[_ROOT / "src/frontend/front.cc"]
    version = subprocess.check_output([_TIDY, "--version"]).split(b"Host CPU")[0]
    _PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda file: _passes(file, flags.get(file, usual), version), files))
    print(f"clang-tidy: {sum(passed)} of {len(files)} files are clean")
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
