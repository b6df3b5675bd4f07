"""Who is to be aged, and how: cast sheets, saved people and references."""
