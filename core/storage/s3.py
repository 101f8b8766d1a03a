"""The requests to S3 that s3fs lacks, or makes one at a time."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from dataprep.core.errors import StorageError
from dataprep.core.execution.threads import overlapped

# Runs an action on an object's file system and inner path, with retries.
Call = Callable[[Callable[[Any, str], Any]], Any]

PART_SIZES = range(5 << 20, (5 << 30) + 1)
MOST_PARTS = 10_000
COPY_PART_BYTES = 64 << 20
COPIES_AT_ONCE = 16
_copy_slots = threading.Semaphore(COPIES_AT_ONCE)  # Over all files, so that the lease still finds a connection.


class Part(NamedTuple):
    """The object at the inner path `source`, or only a `span` of its bytes."""

    source: str
    span: range | None = None


def copy_spans(size: int) -> list[range]:
    """Parts for a copy of `size` bytes, within S3's limits."""
    step = max(COPY_PART_BYTES, -(-size // MOST_PARTS))
    return [range(start, min(size, start + step)) for start in range(0, size, step)]


def copy(system: Any, path: str, target: str) -> None:
    """In one request."""
    system.call_s3("copy_object", **_address(system, target), CopySource=_address(system, path))


def assemble(call: Call, parts: Sequence[Part]) -> None:
    """Make an object of others on the server. Each part is retried by itself, and a failure leaves none behind."""

    def ask(method: str, **options: object) -> Any:
        return call(lambda system, path: system.call_s3(method, **_address(system, path), **options))

    def copy_part(number: int) -> dict[str, object]:
        source, span = parts[number - 1]
        options = {"CopySourceRange": _bytes(span)} if span else {}
        address = call(lambda system, _: _address(system, source))
        with _copy_slots:
            answer = ask("upload_part_copy", UploadId=upload, PartNumber=number, CopySource=address, **options)
        return {"PartNumber": number, "ETag": answer["CopyPartResult"]["ETag"]}

    upload = ask("create_multipart_upload")["UploadId"]
    try:
        copied = list(overlapped(copy_part, range(1, len(parts) + 1), COPIES_AT_ONCE))
        ask("complete_multipart_upload", UploadId=upload, MultipartUpload={"Parts": copied})
    except (Exception, KeyboardInterrupt) as error:
        if type(error) is not StorageError:  # After an outage, this would only double the wait.
            with suppress(StorageError, OSError):
                ask("abort_multipart_upload", UploadId=upload)
        raise


def read_tagged(system: Any, path: str, span: range) -> tuple[bytes, str]:
    """Bytes, and the ETag of the object that they came from."""
    from fsspec.asyn import sync

    async def read() -> tuple[bytes, str]:
        answer = await system._call_s3("get_object", **_address(system, path), Range=_bytes(span), **system.req_kw)
        try:
            return await answer["Body"].read(), answer.get("ETag", "")
        finally:
            answer["Body"].close()

    data, tag = sync(system.loop, read)
    return data, tag


def change_if(system: Any, path: str, data: bytes | None, tag: str | None) -> bool | None:
    """Write the object, or with no `data` delete it, if it has this ETag or, with no `tag`, is absent.

    Whether it was done, or None if the store or the client does not know such a condition.
    """
    condition = {"IfMatch": f'"{tag}"'} if tag else {"IfNoneMatch": "*"}
    method, body = ("delete_object", {}) if data is None else ("put_object", {"Body": data})
    try:
        system.call_s3(method, **_address(system, path), **body, **condition)
    except Exception as error:
        answer = getattr(error.__cause__, "response", None) or {}
        status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode")
        if status == 412 or (status == 404 and tag):
            return False
        is_unknown = status == 400 and answer["Error"].get("Code") in ("InvalidArgument", "InvalidRequest")
        if status == 501 or is_unknown or type(error).__name__ == "ParamValidationError":
            return None
        raise
    return True


def _bytes(span: range) -> str:
    return f"bytes={span.start}-{span.stop - 1}"


def _address(system: Any, path: str) -> dict[str, str]:
    bucket, key, _ = system.split_path(path)
    return {"Bucket": bucket, "Key": key}
