"""The networks, their files, and running them on a device."""
