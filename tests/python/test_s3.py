"""The S3 store on a real server, with boto3 as a second opinion."""

from support import conformance


def test_conformance(bucket, minio):
    conformance(f"s3://{bucket}/below")
    assert "Uploads" not in minio.client().list_multipart_uploads(Bucket=bucket)
