"""Summaries of a chain: streamed in bounded memory, or plain functions of arrays."""
