"""Flags and terminal output, shared by the commands."""
