"""The agent's only ways to reach its host: files, programs, processes and sockets.

Other modules use `pathlib` for plain reads and writes, `clock` for time, and this package for
everything else. The tests replace it with a simulated node.
"""
