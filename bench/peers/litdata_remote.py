"""LitData on chunks of tokens in S3."""

import os
import threading

import numpy as np
from litdata import StreamingDataLoader, StreamingDataset, TokensLoader
from litdata.streaming import downloader

from bench.peers.remote_reader import PeerReader
from bench.peers.torch_loader import worker_options
from bench.peers.workload import ROW_TOKENS, SEED
from bench.remote.job import Job

# Its fast downloader refuses an endpoint without TLS, and no argument says otherwise.
downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True

_unmapping = threading.Lock()


class _LockedTokensLoader(TokensLoader):
    """With a full cache, its reader and its evicting thread race to unmap a chunk: a KeyError."""

    def close(self, chunk_index: int) -> None:
        with _unmapping:
            super().close(chunk_index)

    def delete(self, chunk_index: int, chunk_filepath: str) -> None:
        with _unmapping:
            super().delete(chunk_index, chunk_filepath)


# Its index and its state record the loader by name.
_LockedTokensLoader.__name__ = TokensLoader.__name__


class Reader(PeerReader):
    def __init__(self, job: Job, rank: int) -> None:
        os.environ.update(GLOBAL_RANK=str(rank), WORLD_SIZE=str(job.hosts), NNODES=str(job.hosts))
        options = dict(job.options)
        workers = options.pop("workers")
        os.environ["LITDATA_ASYNC_CHUNK_PREFETCH"] = str(int(options.pop("async_prefetch", True)))
        dataset = StreamingDataset(
            job.place,
            cache_dir=job.cache_of(rank),
            max_cache_size=job.cache_bytes,
            item_loader=_LockedTokensLoader(block_size=ROW_TOKENS),
            shuffle=True,
            seed=SEED,
            drop_last=True,
            # Otherwise a state is refused where the cache has another path.
            force_override_state_dict=True,
            **options,
        )
        loader = StreamingDataLoader(
            dataset, batch_size=job.rows, collate_fn=np.array, **worker_options(workers)
        )
        super().__init__(job, loader)
