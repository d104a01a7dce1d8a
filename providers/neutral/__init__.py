"""The form in which different wire formats meet."""
