"""Streaming from S3: one MinIO on loopback, behind the proxy that injects faults.

Every run of every loader has a process, a proxy and an empty cache of its own, and is timed by the
same code, in client.py. Bytes are counted by the proxy. The server, the proxy and the loader share
the machine's cores.
"""
