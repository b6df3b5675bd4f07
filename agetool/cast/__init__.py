"""Who is to be aged, and how: cast sheets and saved people."""
