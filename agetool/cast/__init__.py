"""Who is to be aged, and how: changes, the minimum age, cast sheets and saved people."""
