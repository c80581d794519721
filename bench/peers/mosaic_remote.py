"""MosaicML Streaming on MDS shards in S3."""

import os
from collections.abc import Iterator

import numpy as np
import streaming.base.dataset
from streaming import StreamingDataLoader, StreamingDataset

from bench.peers.mosaic_mds import collate
from bench.peers.remote_reader import PeerReader
from bench.peers.torch_loader import worker_options
from bench.peers.workload import SEED
from bench.remote.job import Job

# Hosts are played one after another, so they cannot meet. It wants the group only for barriers.
streaming.base.dataset.maybe_init_dist = lambda: False


class Reader(PeerReader):
    def __init__(self, job: Job, rank: int) -> None:
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(job.hosts), LOCAL_WORLD_SIZE="1")
        options = dict(job.options)
        workers = options.pop("workers")
        dataset = StreamingDataset(
            remote=job.place,
            local=job.cache_of(rank),
            cache_limit=job.cache_bytes,
            batch_size=job.rows,
            shuffle=True,
            shuffle_seed=SEED,
            **options,
        )
        loader = StreamingDataLoader(
            dataset,
            batch_size=job.rows,
            drop_last=True,
            # It counts a batch's rows in its first member.
            collate_fn=lambda samples: (collate(samples),),
            **worker_options(workers),
        )
        super().__init__(job, loader)

    def _epoch(self) -> Iterator[np.ndarray]:
        return (rows for (rows,) in self._loader)
