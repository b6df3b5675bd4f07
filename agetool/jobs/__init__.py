"""What a user asks for: age a video, a photo or an archive, scan, and preview."""
