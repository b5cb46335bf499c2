"""Drives the benchmark programs, and turns their output into JSON, Markdown and a plot."""
