"""A driver for the Container Storage Interface, over the `headrace` command."""
