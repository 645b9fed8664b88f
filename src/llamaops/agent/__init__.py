"""The program that runs on hosts. Standard library only, Python 3.10 or later.

It travels over the SSH channel for each command, and `deploy` installs the same program on the
node, where systemd runs it at boot and as the watchdog.
"""
