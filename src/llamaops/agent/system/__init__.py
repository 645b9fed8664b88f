"""The agent's only ways to reach its host: the clock, files, programs, processes and sockets.

Other modules use `pathlib` for plain reads and writes, and this package for everything else.
"""
