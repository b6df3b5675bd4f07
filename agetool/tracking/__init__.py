"""Following faces through footage, grouping their tracks into people, and storing both."""
