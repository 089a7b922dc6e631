"""Frames in and reports out: the run loop, raw frames, and UDP from a UE to a base station."""
