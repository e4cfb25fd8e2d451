"""The sweep browser. It loads no torch, since the cells run in other processes."""
