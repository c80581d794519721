"""Volumes, through a mount and through the library, beside other mounts and bare rates."""
