"""Volumes' ids: `NAME` or `NAME/PATH`. Those of the volumes that the driver makes sign themselves,
so it can tell them with no record of its own, also when one is half made."""

import hashlib
import re

_PREFIX = "csi-"


def id_for(requested: str) -> str:
    """Kubernetes' `pvc-UUID` stays legible. All fit the 63 characters of a volume's name."""
    is_plain = re.fullmatch("[a-z0-9-]{1,48}", requested)
    return _signed(_PREFIX + (requested if is_plain else f"x.{_digest(requested)[:40]}"))


def is_provisioned(volume_id: str) -> bool:
    return volume_id.startswith(_PREFIX) and volume_id == _signed(volume_id.rpartition("-")[0])


def volume_of(volume_id: str) -> str:
    return volume_id.partition("/")[0]


def _signed(stem: str) -> str:
    return f"{stem}-{_digest(stem)[:8]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
