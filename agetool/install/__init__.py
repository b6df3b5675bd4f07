"""Checking an install, and downloading optional models."""
