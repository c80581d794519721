"""Nodes and intents, as real processes on capped links."""
