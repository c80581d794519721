"""Check that each folder of src/ includes only the folders before it in src/CMakeLists.txt, and
that no two define one type: the linker would keep either's inline functions, without a word."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

_SOURCE = Path(__file__).resolve().parent.parent / "src"
# The plan is pure: from these layers it may take only the named headers.
_PLAN_MAY_INCLUDE: dict[str, set[str]] = {
    "dataset": {"lengths.h"},
    **{layer: set() for layer in ("net", "db", "store", "intent", "copy", "cache", "prepare")},
}


def violations(source: Path) -> Iterator[str]:
    layers = re.findall(r"^headrace_layer\((\w+)", (source / "CMakeLists.txt").read_text(), re.M)
    for file in sorted([*source.glob("*/**/*.h"), *source.glob("*/**/*.cc")]):
        layer = file.relative_to(source).parts[0]
        allowed = layers[: layers.index(layer) + 1] if layer in layers else []
        for folder, header in re.findall(r'^#include "([^/"]*)/?(.*)"', file.read_text(), re.M):
            impure = layer == "plan" and header not in _PLAN_MAY_INCLUDE.get(folder, {header})
            if folder not in allowed or impure:
                yield f"{file}: {layer} may not include {folder}/{header}"


def namesakes(source: Path) -> Iterator[str]:
    first: dict[tuple[str, str], Path] = {}
    for file in sorted(source.glob("*/**/*.h")):
        namespace = ""
        pattern = r"^namespace ([\w:]+) \{|^(?:struct|class|enum class) (\w+)(?: final)? [{:]"
        for opened, name in re.findall(pattern, file.read_text(), re.M):
            namespace = opened or namespace
            if name and (other := first.setdefault((namespace, name), file)) != file:
                yield f"{file}: {namespace}::{name} is also defined in {other}"


if __name__ == "__main__":
    sys.exit("\n".join([*violations(_SOURCE), *namesakes(_SOURCE)]) or None)
