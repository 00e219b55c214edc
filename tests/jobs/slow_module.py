"""Stands for a package that is read from a cold disk."""

from stopwatch import spend_cpu

spend_cpu(4)
