"""Turning a folder of ordinary photos into a pack. Unlike the rest, this needs InsightFace."""
