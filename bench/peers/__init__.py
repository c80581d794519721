"""Other data loaders, measured on the workload of Headrace's loader benchmark.

Each peer is one module with the attributes of `peer.Peer`. They need an environment of their
own, built from requirements.txt.
"""
