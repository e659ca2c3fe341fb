"""Initial points and the search for posterior modes."""
