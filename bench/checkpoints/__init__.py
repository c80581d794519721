"""Checkpoints, beside `torch.distributed.checkpoint` and `s3torchconnector`."""
