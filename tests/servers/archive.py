"""A mock of one S3 bucket, in memory, whose archived objects are restored when the test says so.

    with run_archive() as archive:
        # With archive.environment() set, s3://archive/... is a place, or a volume's pool.
        assert archive.thawing() == ["a"]
        archive.finish_restores()

Signatures are not checked.
"""

import base64
import hashlib
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.utils import formatdate
from urllib.parse import quote, unquote
from xml.etree import ElementTree

from tests.servers.mock import Call, Reply, error, run_mock

ARCHIVED = "GLACIER", "DEEP_ARCHIVE"
CLASSES = *ARCHIVED, "STANDARD", "STANDARD_IA", "ONEZONE_IA", "GLACIER_IR", "INTELLIGENT_TIERING"
PAGE = 1000


@dataclass
class Stored:
    data: bytes
    storage_class: str = "STANDARD"
    metadata: dict[str, str] = field(default_factory=dict)
    restore: str = "none"  # Or "ongoing", or "done".
    days: int = 0  # These two are of the last restore that was accepted.
    tier: str = ""
    modified: float = field(default_factory=time.time)

    def __post_init__(self) -> None:
        self.etag = f'"{hashlib.md5(self.data).hexdigest()}"'

    @property
    def is_readable(self) -> bool:
        return self.storage_class not in ARCHIVED or self.restore == "done"

    def headers(self) -> dict[str, str]:
        headers = {"etag": self.etag, "last-modified": formatdate(self.modified, usegmt=True)}
        if self.storage_class != "STANDARD":
            headers["x-amz-storage-class"] = self.storage_class
        if self.restore == "ongoing":
            headers["x-amz-restore"] = 'ongoing-request="true"'
        elif self.restore == "done":
            expiry = formatdate(time.time() + self.days * 86400, usegmt=True)
            headers["x-amz-restore"] = f'ongoing-request="false", expiry-date="{expiry}"'
        return headers | self.metadata


def _xml(root: str, content: str = "") -> Reply:
    return Reply(body=f"<{root}>{content}</{root}>".encode())


def _texts(body: bytes, name: str) -> list[str]:
    return [found.text or "" for found in ElementTree.fromstring(body).iterfind(f".//{{*}}{name}")]


class Archive:
    """Keys are S3's own, with no bucket before them."""

    def __init__(self, bucket: str) -> None:
        self.bucket = bucket
        self.endpoint = ""
        self.calls: list[Call] = []
        self.objects: dict[str, Stored] = {}
        self.refused_reads = 0
        self._uploads: dict[str, tuple[Call, dict[int, bytes]]] = {}
        self._lock = threading.Lock()

    @property
    def place(self) -> str:
        return f"s3://{self.bucket}"

    def environment(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": "archive-test",
            "AWS_SECRET_ACCESS_KEY": "archive-test-secret",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def frozen(self) -> list[str]:
        """The archived objects that nobody has asked for."""
        return self._archived("none")

    def thawing(self) -> list[str]:
        return self._archived("ongoing")

    def restored(self) -> list[str]:
        return self._archived("done")

    def finish_restores(self, *keys: str) -> list[str]:
        """Those under way, or only these of them. Returns the keys that have become readable."""
        return self._change("ongoing", "done", keys)

    def expire_restores(self, *keys: str) -> list[str]:
        """As when their days are over."""
        return self._change("done", "none", keys)

    def _archived(self, restore: str) -> list[str]:
        with self._lock:
            return sorted(
                key
                for key, stored in self.objects.items()
                if stored.storage_class in ARCHIVED and stored.restore == restore
            )

    def _change(self, before: str, after: str, keys: tuple[str, ...]) -> list[str]:
        with self._lock:
            changed = [
                key
                for key, stored in sorted(self.objects.items())
                if stored.restore == before and (not keys or key in keys)
            ]
            for key in changed:
                self.objects[key].restore = after
            return changed

    def answer(self, call: Call) -> Reply:
        bucket, _, key = unquote(call.path[1:]).partition("/")
        if bucket != self.bucket:
            return error(404, "NoSuchBucket")
        digest = call.headers.get("content-md5")
        if digest and base64.b64decode(digest) != hashlib.md5(call.body).digest():
            return error(400, "BadDigest")
        if call.headers.get("x-amz-storage-class", "STANDARD") not in CLASSES:
            return error(400, "InvalidStorageClass", "There is no such storage class")
        with self._lock:
            return self._on_object(call, key) if key else self._on_bucket(call)

    def _on_bucket(self, call: Call) -> Reply:
        if "delete" in call.query:
            for key in _texts(call.body, "Key"):
                self.objects.pop(key, None)
            return _xml("DeleteResult")
        if call.query.get("list-type") == "2":
            return self._list(call.query)
        return error(501, "NotImplemented")

    def _list(self, query: dict[str, str]) -> Reply:
        prefix, after = query.get("prefix", ""), bytes.fromhex(query.get("continuation-token", ""))
        entries = {}
        for key, stored in self.objects.items():
            if not key.startswith(prefix):
                continue
            first, slash, _ = key[len(prefix) :].partition("/")
            if slash and query.get("delimiter"):
                name = f"{prefix}{first}/"
                entries[name] = f"<CommonPrefixes><Prefix>{quote(name)}</Prefix></CommonPrefixes>"
            else:
                date = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(stored.modified))
                entries[key] = (
                    f"<Contents><Key>{quote(key)}</Key><LastModified>{date}</LastModified>"
                    f"<ETag>{stored.etag}</ETag><Size>{len(stored.data)}</Size>"
                    f"<StorageClass>{stored.storage_class}</StorageClass></Contents>"
                )
        names = sorted(name for name in entries if name.encode() > after)
        page = names[: min(int(query.get("max-keys", PAGE)), PAGE)]
        content = "<EncodingType>url</EncodingType>" + "".join(entries[name] for name in page)
        content += f"<IsTruncated>{str(page != names).lower()}</IsTruncated>"
        if page != names:
            content += f"<NextContinuationToken>{page[-1].encode().hex()}</NextContinuationToken>"
        return _xml("ListBucketResult", content)

    def _on_object(self, call: Call, key: str) -> Reply:
        if "uploads" in call.query:
            self._uploads[upload := uuid.uuid4().hex] = call, {}
            return _xml("InitiateMultipartUploadResult", f"<UploadId>{upload}</UploadId>")
        if "uploadId" in call.query:
            return self._on_upload(call, key)
        if call.method == "PUT":
            return self._publish(call, call, key, call.body)
        if call.method == "DELETE":
            self.objects.pop(key, None)
            return Reply(204)
        if key not in self.objects:
            return error(404, "NoSuchKey")
        stored = self.objects[key]
        if "restore" in call.query:
            return self._restore(call, stored)
        if call.method == "HEAD":
            return Reply(headers=stored.headers() | {"content-length": str(len(stored.data))})
        return self._read(call, stored)

    def _on_upload(self, call: Call, key: str) -> Reply:
        upload = call.query["uploadId"]
        if upload not in self._uploads:
            return error(404, "NoSuchUpload")
        first, parts = self._uploads[upload]
        if call.method == "PUT":
            parts[int(call.query["partNumber"])] = call.body
            return Reply(headers={"etag": f'"{hashlib.md5(call.body).hexdigest()}"'})
        del self._uploads[upload]
        if call.method == "DELETE":
            return Reply(204)
        data = b"".join(parts[int(number)] for number in _texts(call.body, "PartNumber"))
        reply = self._publish(first, call, key, data)
        if reply.status != 200:
            return reply
        return _xml("CompleteMultipartUploadResult", f"<ETag>{reply.headers['etag']}</ETag>")

    def _publish(self, first: Call, last: Call, key: str, data: bytes) -> Reply:
        if "if-none-match" in last.headers and key in self.objects:
            return error(412, "PreconditionFailed")
        metadata = {name: v for name, v in first.headers.items() if name.startswith("x-amz-meta-")}
        stored = Stored(data, first.headers.get("x-amz-storage-class", "STANDARD"), metadata)
        self.objects[key] = stored
        return Reply(headers={"etag": stored.etag})

    def _read(self, call: Call, stored: Stored) -> Reply:
        if call.headers.get("if-match", stored.etag) != stored.etag:
            return error(412, "PreconditionFailed")
        if not stored.is_readable:
            self.refused_reads += 1
            return error(403, "InvalidObjectState", "It must be restored first")
        if "range" not in call.headers:
            return Reply(200, stored.data, stored.headers())
        first, last = call.headers["range"].removeprefix("bytes=").split("-")
        size = len(stored.data)
        begin, end = int(first), min(int(last or size) + 1, size)
        if begin >= size:
            return error(416, "InvalidRange")
        given = {"content-range": f"bytes {begin}-{end - 1}/{size}"}
        return Reply(206, stored.data[begin:end], stored.headers() | given)

    def _restore(self, call: Call, stored: Stored) -> Reply:
        if stored.storage_class not in ARCHIVED:
            return error(403, "InvalidObjectState", "Its storage class has no restores")
        days, (tier, *_) = _texts(call.body, "Days"), [*_texts(call.body, "Tier"), "Standard"]
        if not days:
            return error(400, "MalformedXML")
        if tier == "Expedited" and stored.storage_class == "DEEP_ARCHIVE":
            return error(400, "InvalidArgument", "DEEP_ARCHIVE has no expedited restores")
        if stored.restore == "ongoing":
            return error(409, "RestoreAlreadyInProgress")
        stored.days, stored.tier = int(days[0]), tier
        if stored.restore == "done":
            return Reply(200)
        stored.restore = "ongoing"
        return Reply(202)


@contextmanager
def run_archive(bucket: str = "archive") -> Iterator[Archive]:
    archive = Archive(bucket)
    with run_mock(archive.answer) as mock:
        archive.endpoint, archive.calls = mock.endpoint, mock.calls
        yield archive
