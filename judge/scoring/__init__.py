"""Running a judge over pairs: the store, scheduling and distribution."""
