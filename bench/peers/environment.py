"""Process-wide settings for the peers. They must be in place before any peer is imported."""

import ctypes
import os
import platform
from pathlib import Path

_OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "ENABLE_PYGRAIN_PROMETHEUS_TELEMETRY": "false",
    "ENABLE_STATUS_REPORT": "0",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "OTEL_SDK_DISABLED": "true",
}

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


def prepare(work: Path) -> None:
    """Keep the peers off the network, their caches under `work`, and malloc out of the way."""
    os.environ.update(_OFFLINE)
    os.environ["HF_HOME"] = str(work / "hf-home")
    os.environ["LITDATA_CACHE_DIR"] = str(work / "litdata-cache")
    _keep_freed_memory()


def _keep_freed_memory() -> None:
    # By default glibc may return each batch's arrays to the kernel and fault them in again, or
    # not, depending on what the process freed earlier. That can halve a fast peer's figure.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
